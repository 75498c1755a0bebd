#include "report/verdict_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/inventories.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "report/growth_text.h"
#include "report/inventory_text.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

// One for each paragraph of a leak or an error.
int64_t CountProblems(const Process& process, const SiteLists& lists, bool uncertain) {
  int64_t count = std::ranges::count(process.errors, uncertain, &MemoryError::uncertain);
  if (process.has_budgeted_walk() && !uncertain)
    count += std::ssize(LeakingGroups(*process.inventory));
  for (const auto* list : {&lists.leaks, &lists.indirect}) {
    for (const RankedSite& share : *list) count += process.site(share.site).uncertain == uncertain;
  }
  return count;
}

std::vector<std::string> WhatWasFound(const Process& process, const SiteLists& lists) {
  std::vector<std::string> parts;
  for (const bool uncertain : {false, true}) {
    const int64_t count = CountProblems(process, lists, uncertain);
    if (count > 0) parts.push_back(FormatCount(count, uncertain ? "uncertain finding" : "problem"));
  }
  if (process.dropped_events != 0) parts.emplace_back("incomplete");
  if (!lists.possible.empty()) {
    parts.push_back(About(process) + FormatSize(Sum(lists.possible).bytes) + " possibly lost");
  }
  for (const auto& [heap, shares] : lists.unfreed) {
    if (heap == kThreadStackHeap) {
      parts.push_back(FormatCount(Sum(shares).blocks, "ended thread") + " not joined");
    } else {
      parts.push_back(absl::StrCat(About(process), DescribeAmount(heap, Sum(shares)),
                                   heap == kKernelHeap ? " live" : " unfreed", HeapSuffix(heap)));
    }
  }
  return parts;
}

// Empty if an all-clear needs no reservation.
std::string WhatWasMissed(const Process& process, const Outcome& outcome) {
  if (process.trace_failed) return "not all of it could be traced";
  if (process.scan_failed) return "the scan failed";
  if (!outcome.unjudged.empty()) return Printable(outcome.unjudged);
  return process.blind_spot.empty() ? "" : "some leaks cannot be seen";
}

std::string VerdictOf(const Process& process, const Outcome& outcome, const SiteLists& lists) {
  std::vector<std::string> parts = WhatWasFound(process, lists);
  if (process.coverage == Coverage::kCounters) {
    parts = {"not traced", FormatSize(process.os.rss_bytes) + " resident"};
    if (outcome.lost.blocks > 0) parts.push_back(FormatSize(outcome.lost.bytes) + " lost");
  }
  if (outcome.minor_lost.blocks > 0)
    parts.push_back("a minor loss of " + FormatSize(outcome.minor_lost.bytes));
  if (outcome.older_lost.blocks > 0)
    parts.push_back(FormatSize(outcome.older_lost.bytes) + " lost from before the attach");
  const std::string found = absl::StrJoin(parts, ", ");
  if (process.coverage == Coverage::kCounters) return found;
  const std::string missed = WhatWasMissed(process, outcome);
  if (!found.empty()) return missed.empty() ? found : absl::StrCat(found, "; ", missed);
  if (process.coverage == Coverage::kSampled) {
    return WasWalked(process) ? "nothing found in the samples or by the last walk"
                              : "nothing found in the samples";
  }
  if (!missed.empty()) return "nothing found among the blocks seen, but " + missed;
  const char* extent = process.coverage == Coverage::kExact ? "" : " among the blocks seen";
  return absl::StrCat(process.scanned ? "no leaks" : "nothing unfreed", " and no errors", extent);
}

std::string CaveatsOf(const Process& process, const SiteLists& lists) {
  std::string text;
  const auto add = [&](const char* lead, const std::string& caveat) {
    if (!caveat.empty()) absl::StrAppend(&text, "  ", lead, Printable(caveat), "\n");
  };
  add("Coverage: ", process.coverage_reason);
  add("Not seen: ", process.blind_spot);
  add("Names: ", process.runtime_note);
  if (process.coverage == Coverage::kSampled) {
    add("", WasWalked(process)
                ? "Traced only in short windows: the amounts of sites are estimates."
                : "Traced only in short windows: amounts are estimates, and leaks may be missing.");
  }
  // Only a walk, or the scan at the exit of a process that was traced from its start, can leave
  // those out.
  if (!lists.reachable.empty() && !WasWalked(process) &&
      !(process.ended && process.coverage == Coverage::kExact)) {
    add("", "Stale pointers in the allocator's memory can make a lost block look reachable.");
  }
  if (process.dropped_events != 0) {
    add("WARNING: ", FormatCount(process.dropped_events, "event") +
                         " dropped. Leaks and errors may be missing, and counts may be wrong.");
  }
  if (process.scanned || !IsExplainedByWalk(process))
    add(process.scanned ? "Scan: " : "Not scanned: ", process.scan_note);
  return text;
}

}  // namespace

std::string RenderVerdict(const Process& process, const Outcome& outcome, const SiteLists& lists) {
  const std::string trend = SummarizeGrowth(process.growth);
  return absl::StrCat(ProcessTitle(process), ", ", NameOf(process.coverage), ": ",
                      outcome.out_of_memory ? "killed for lack of memory; " : "",
                      VerdictOf(process, outcome, lists), trend.empty() ? "" : "; ", trend, "\n",
                      CaveatsOf(process, lists));
}

}  // namespace mlbpf
