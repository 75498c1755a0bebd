#include "report/finding_logger.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "analysis/inventories.h"
#include "analysis/outcome.h"
#include "analysis/stack_keys.h"
#include "analysis/urgency.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "model/growth.h"
#include "model/inventory.h"
#include "report/growth_text.h"
#include "report/inventory_text.h"
#include "report/memory_error_text.h"
#include "report/stack_text.h"
#include "report/story_text.h"

namespace mlbpf {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr size_t kLoggedFrames = 12;
constexpr size_t kLoggedSites = 3;
constexpr size_t kLoggedGroups = 5;
constexpr size_t kLoggedProcesses = 3;

// The few of `all` with the highest measure above zero.
template <typename T, typename Measure>
std::vector<const T*> Largest(const std::vector<T>& all, size_t most, Measure measure) {
  std::vector<const T*> some;
  for (const T& one : all) {
    if (measure(one) > 0) some.push_back(&one);
  }
  std::ranges::stable_sort(some, std::greater(), [&](const T* one) { return measure(*one); });
  some.resize(std::min(some.size(), most));
  return some;
}

int64_t LiveBytesAt(const Site& site) { return CountsBytes(site.heap) ? site.live.bytes : 0; }

std::string AmountAt(const Site& site, Amount amount, bool sign = false) {
  return StrCat(site.estimated ? "about " : "", DescribeAmount(site, amount, sign),
                HeapSuffix(site.heap), " at ", Headline(*site.stack));
}

std::string FastestSites(const Process& process) {
  std::string text;
  const auto rate = [](const Site& site) { return site.growing ? site.growth_per_second : 0; };
  for (const Site* site : Largest(process.sites, kLoggedSites, rate)) {
    StrAppend(&text, "  fastest  ", FormatSiteRate(*site), ", ", AmountAt(*site, site->live), "\n");
  }
  return text;
}

std::string CoverageLine(const Process& process) {
  return StrCat("  coverage ", NameOf(process.coverage),
                process.coverage_reason.empty() ? "" : ": ", Printable(process.coverage_reason),
                "\n");
}

std::string StackLines(const Stack& stack) {
  std::string text;
  const std::vector<StackRow> rows = StackRows(stack, /*every_frame=*/false);
  for (const StackRow& row : std::span(rows).first(std::min(rows.size(), kLoggedFrames))) {
    StrAppend(&text, "  ", NameBeside(row, 2), "   ", row.place, "\n");
  }
  if (rows.size() > kLoggedFrames)
    StrAppend(&text, "  and ", rows.size() - kLoggedFrames, " more\n");
  return text;
}

struct Leak {
  std::string identity;
  std::string state;  // It is told again if its name or its proof comes later.
  int64_t certain_bytes = 0;
  std::string headline;
  StackRef stack;  // It may be null.
};

// Largest first.
std::vector<Leak> LeaksOf(const Process& process, bool matters) {
  std::vector<Leak> leaks;
  for (const Site& site : process.sites) {
    const Amount lost = LostAt(site);
    if (lost.blocks <= 0) continue;
    leaks.push_back({ExactKey(site.stack), StrCat(site.uncertain, Headline(*site.stack)),
                     site.uncertain ? 0 : lost.bytes,
                     StrCat("LEAK  ", AmountAt(site, lost), site.uncertain ? " (uncertain)" : ""),
                     site.stack});
  }
  std::vector<const BlockGroup*> groups;
  if (process.has_budgeted_walk()) groups = LeakingGroups(*process.inventory);
  groups.resize(std::min(groups.size(), kLoggedGroups));
  for (const BlockGroup* group : groups) {
    int64_t bytes = UntracedLossIn(*group).bytes;
    for (const OwnedGroup& owned : group->owned) bytes += owned.amount.bytes;
    const std::string sites = DescribeSites(process, group->sites);
    const bool is_leak = bytes >= kLargeLoss ||
                         (!sites.empty() && group->sites[0].evidence == Evidence::kLikely) ||
                         (matters && group == groups.front());
    if (!is_leak && bytes < kNotableLoss) continue;
    leaks.push_back(
        {GroupKey(*group), StrCat(is_leak, sites), bytes,
         StrCat(is_leak ? "LEAK  " : "has lost ", DescribeGroup(*group, LostIn(*group)), sites),
         sites.empty() ? nullptr : process.site(group->sites[0].site).stack});
  }
  std::ranges::stable_sort(leaks, std::greater(), &Leak::certain_bytes);
  return leaks;
}

// Only what matters is told in capitals.
std::string GrowthLines(const Growth& growth, bool in_capitals) {
  const std::string text = RenderGrowth(growth);
  return in_capitals ? text : absl::StrReplaceAll(text, {{"GROWING  ", "growing "}});
}

LogEntry OutOfMemoryItem(const Process& process) {
  const std::vector<const Site*> largest = Largest(process.sites, kLoggedSites, LiveBytesAt);
  std::string text = StrCat(ProcessTitle(process), ": OUT OF MEMORY  the kernel killed it");
  if (process.os.rss_bytes > 0)
    StrAppend(&text, " with ", FormatSize(process.os.rss_bytes), " resident");
  if (!largest.empty()) StrAppend(&text, "; its largest site is ", Headline(*largest[0]->stack));
  text += "\n";
  for (const Site* site : largest)
    StrAppend(&text, "  largest  ", AmountAt(*site, site->live), "\n");
  return {Priority::kCritical,
          text + FastestSites(process) + RenderStory(process, "  ") + CoverageLine(process)};
}

// True at the start of each stretch in which `now` holds.
bool Begins(bool now, bool& before) { return !std::exchange(before, now) && now; }

}  // namespace

std::optional<LogEntry> FindingLogger::Of(const Process& process, const MemoryError& error) {
  std::string key = StrCat(NameOf(error.kind), " ", error.heap, " ", Headline(error.lead()));
  for (const StackRef& stack : {error.stack, error.alloc_stack, error.free_stack}) {
    StrAppend(&key, " ", stack ? ExactKey(stack) : "");
  }
  if (!logged_[process.key].errors.insert(key).second) return std::nullopt;
  std::string text = RenderMemoryError(process, error);
  text.insert(text.find('\n'), ", in " + Headline(error.lead()));
  return LogEntry{Priority::kError, text};
}

void FindingLogger::AddLeaks(const Snapshot& snapshot, const Process& process, Logged& logged,
                             std::vector<LogEntry>& items) {
  constexpr int64_t kMuchLarger = 16;
  const bool matters = LossMatters(snapshot, process);
  const bool is_named = process.chosen_by == ChosenBy::kUser;
  const std::vector<Leak> leaks = LeaksOf(process, matters);
  for (const Leak& leak : leaks) {
    const bool is_new = logged.leaks.insert(leak.identity + leak.state).second;
    const bool is_largest = &leak == leaks.data();
    const bool warns = matters && is_largest && !is_named && leak.identity != logged.warned_leak &&
                       leak.certain_bytes >= kMuchLarger * logged.warned_lost_bytes;
    if (warns) {
      logged.warned_leak = leak.identity;
      logged.warned_lost_bytes = leak.certain_bytes;
    }
    if (!is_new && !warns) continue;
    items.push_back({warns || is_named ? Priority::kWarning : Priority::kNotice,
                     StrCat(ProcessTitle(process), ": ", leak.headline, "\n",
                            leak.stack ? StackLines(*leak.stack) : "",
                            is_largest ? RenderStory(process, "  ") : "")});
  }
}

void FindingLogger::AddGrowth(const Process& process, Logged& logged,
                              std::vector<LogEntry>& items) {
  const Growth& growth = process.growth;
  const bool begins = Begins(growth.growing(), logged.growing);
  if (!growth.growing()) return;
  const int64_t memory =
      process.os.anon_bytes + process.os.swap_bytes + process.os.shared_bytes + 1;
  // The warning of a leak stands for the growth that it causes.
  const double grown = growth.bytes_per_second * growth.observed_seconds;
  const bool is_told = !logged.warned_leak.empty() && grown > 0 &&
                       2 * static_cast<double>(OutcomeOf(process).lost.bytes) >= grown;
  const bool warns = GrowthMatters(growth) && !is_told && memory >= 2 * logged.warned_memory_bytes;
  if (warns) logged.warned_memory_bytes = memory;
  // Walks and page faults may find the line only after the growth has been told.
  const bool has_new_line = !logged.has_line_of_growth && StoryNamesGrowingSite(process);
  logged.has_line_of_growth |= has_new_line;
  if (!begins && !warns && (!has_new_line || is_told)) return;
  items.push_back(
      {warns ? Priority::kWarning : Priority::kNotice,
       StrCat(ProcessTitle(process), ": ",
              GrowthLines(growth, warns || process.chosen_by == ChosenBy::kUser),
              FastestSites(process), RenderStory(process, "  "), CoverageLine(process))});
}

void FindingLogger::AddEntriesFor(const Snapshot& snapshot, const Process& process,
                                  std::vector<LogEntry>& items) {
  Logged& logged = logged_[process.key];
  for (const MemoryError& error : process.errors) {
    if (std::optional<LogEntry> item = Of(process, error)) items.push_back(*std::move(item));
  }
  AddLeaks(snapshot, process, logged, items);
  AddGrowth(process, logged, items);
  if (Begins(process.dropped_events > 0, logged.dropping)) {
    items.push_back({Priority::kWarning, StrCat(ProcessTitle(process), ": ",
                                                FormatCount(process.dropped_events, "event"),
                                                " dropped. Leaks and errors may be missing.\n")});
  }
  const Outcome outcome = OutcomeOf(process);
  if (Begins(outcome.check == Completeness::kFailed && !logged.dropping, logged.failed)) {
    items.push_back({Priority::kWarning, StrCat(ProcessTitle(process), ": NOT CHECKED  ",
                                                Printable(outcome.reason), "\n")});
  }
  // Most large processes hold older blocks, so only those that the user named get this line.
  if (process.chosen_by == ChosenBy::kUser && !outcome.unjudged.empty() &&
      !std::exchange(logged.partly_judged, true)) {
    items.push_back({Priority::kNotice,
                     StrCat(ProcessTitle(process), ": ", Printable(outcome.unjudged), "\n")});
  }
  if (Begins(outcome.out_of_memory, logged.out_of_memory))
    items.push_back(OutOfMemoryItem(process));
}

std::vector<LogEntry> FindingLogger::In(const Snapshot& snapshot) {
  std::vector<LogEntry> items;
  std::map<ProcessKey, Logged> present;
  for (const Process& process : snapshot.processes) {
    AddEntriesFor(snapshot, process, items);
    present.insert(logged_.extract(process.key));
  }
  logged_ = std::move(present);
  const Growth& growth = snapshot.machine.growth;
  const bool warns =
      Begins(growth.growing() && (machine_matters_ || GrowthMatters(growth)), machine_matters_);
  if (Begins(growth.growing(), machine_growing_) || warns) {
    items.push_back(
        {warns ? Priority::kWarning : Priority::kNotice,
         "the machine: " + GrowthLines(growth, warns) + SuggestKernelHeap(snapshot.machine)});
  }
  return items;
}

LogEntry ShortDiff(const Snapshot* before, const Snapshot& after) {
  const SnapshotSummary now = Summarize(after);
  const auto running = [&](auto counts) {
    return std::ranges::count_if(after.processes,
                                 [&](const Process& one) { return !one.ended && counts(one); });
  };
  std::string text = StrCat(
      "snapshot ", after.number == 0 ? "(not saved)" : StrCat(after.number),
      after.name.empty() ? "" : " (" + Printable(after.name) + ")", ": ",
      FormatCount(running([](const Process&) { return true; }), "process"), ", ",
      FormatCount(running([](const Process& one) { return one.coverage == Coverage::kCounters; })),
      " not traced, ", FormatCount(now.growing), " growing");
  Amount lost;
  int64_t errors = 0;
  for (const Process& process : after.processes) {
    const Outcome outcome = OutcomeOf(process);
    lost += outcome.lost;
    errors += outcome.errors;
  }
  if (lost.blocks > 0) StrAppend(&text, ", ", FormatSize(lost.bytes), " lost");
  if (errors > 0) StrAppend(&text, ", ", FormatCount(errors, "error"));
  if (now.dropped_events > 0)
    StrAppend(&text, ", ", FormatCount(now.dropped_events, "event"), " dropped");
  text += "\n";
  if (before == nullptr) return {Priority::kInfo, text};

  const Diff diff = DiffSnapshots(*before, after);
  const auto gain = [&](const Process& change) {
    // All that a new process has would count as a gain, and hide those that matter.
    const bool old = diff.presence[&change - diff.change.processes.data()] == Presence::kBoth;
    return old && !change.ended ? std::max(change.held().bytes, change.os.anon_bytes) : 0;
  };
  for (const Process* change : Largest(diff.change.processes, kLoggedProcesses, gain)) {
    std::vector<std::string> parts;
    if (const int64_t bytes = change->os.anon_bytes; bytes != 0) {
      parts.push_back("anonymous memory " + FormatSizeChange(bytes));
    }
    for (const Site* site : Largest(change->sites, 1, LiveBytesAt)) {
      parts.push_back(AmountAt(*site, site->live, /*sign=*/true));
    }
    StrAppend(&text, "  ", ProcessTitle(*change), ": ", absl::StrJoin(parts, ", "), "\n");
  }
  return {Priority::kInfo, text};
}

}  // namespace mlbpf
