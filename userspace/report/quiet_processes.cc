#include "report/quiet_processes.h"

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/inventories.h"
#include "analysis/outcome.h"
#include "base/printable.h"
#include "base/units.h"

namespace mlbpf {
namespace {

constexpr size_t kCommandsNamed = 5;
constexpr size_t kReasonsNamed = 3;

using ProcessWords = std::function<std::string(const Process&)>;

// "cat (12), sh (3), sort, 4 more": the commonest values of a field. Empty values are left out.
std::string Commonest(std::span<const Process* const> processes, const ProcessWords& field,
                      size_t most, const char* separator) {
  std::map<std::string, int64_t> counts;
  for (const Process* process : processes) ++counts[field(*process)];
  counts.erase("");
  std::vector<std::pair<std::string, int64_t>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.second; });
  std::vector<std::string> parts;
  int64_t rest = 0;
  for (const auto& [value, count] : ranked) {
    if (parts.size() == most) {
      rest += count;
    } else {
      parts.push_back(Printable(value) + (count > 1 ? " (" + FormatCount(count) + ")" : ""));
    }
  }
  if (rest > 0) parts.push_back(FormatCount(rest) + " more");
  return absl::StrJoin(parts, separator);
}

std::string QuietLine(const char* lead, std::span<const Process* const> processes,
                      const std::string& figure = "", const ProcessWords& reason = nullptr) {
  if (processes.empty()) return "";
  const std::string why = reason ? Commonest(processes, reason, kReasonsNamed, "; ") : "";
  return absl::StrCat(lead, FormatCount(std::ssize(processes), "process"), figure, ": ",
                      CommonestCommands(processes), "\n",
                      why.empty() ? "" : "  Why: " + why + "\n");
}

}  // namespace

std::string CommonestCommands(std::span<const Process* const> processes) {
  return Commonest(processes, &Process::command, kCommandsNamed, ", ");
}

bool LacksScan(const Process& process) {
  return process.coverage != Coverage::kCounters && !process.scanned &&
         !IsExplainedByWalk(process) &&
         (process.totals.live.blocks > 0 || !process.scan_note.empty());
}

std::string RenderQuietProcesses(std::span<const Process* const> processes) {
  std::map<Coverage, std::vector<const Process*>> by_coverage;
  std::vector<const Process*> unscanned, partly_judged, walked, walked_at_exit;
  int64_t unfreed = 0;
  int64_t resident = 0;
  for (const Process* process : processes) {
    if (WasWalkedByRun(*process)) {
      const bool is_complete = OutcomeOf(*process).check == Completeness::kComplete;
      (is_complete ? walked_at_exit : partly_judged).push_back(process);
      continue;
    }
    constexpr double kNearlyAll = 0.9;
    const bool was_judged = WasWalked(*process) && process->inventory->by_budget &&
                            process->inventory->note.empty() &&
                            process->inventory->judged_share >= kNearlyAll;
    if ((was_judged && process->coverage >= Coverage::kSampled) ||
        OutcomeOf(*process).minor_lost.blocks > 0) {
      walked.push_back(process);
      continue;
    }
    const bool has_gap = process->coverage <= Coverage::kSinceAttach &&
                         (process->trace_failed || !process->blind_spot.empty() ||
                          !OutcomeOf(*process).unjudged.empty());
    (LacksScan(*process) ? unscanned
     : has_gap           ? partly_judged
                         : by_coverage[process->coverage])
        .push_back(process);
    if (LacksScan(*process)) unfreed += process->totals.live.bytes;
    if (process->coverage == Coverage::kCounters) resident += process->os.rss_bytes;
  }
  return absl::StrCat(
      QuietLine("Not traced, so leaks are unknown, in ", by_coverage[Coverage::kCounters],
                " with " + FormatSize(resident) + " resident", &Process::coverage_reason),
      QuietLine("Not scanned, so leaks are unknown, in ", unscanned,
                " with " + FormatSize(unfreed) + " unfreed", &Process::scan_note),
      QuietLine("Nothing found, but not all was judged, in ", partly_judged, "",
                [](const Process& process) { return OutcomeOf(process).reason; }),
      QuietLine("At most a minor loss was found by the last walk of ", walked),
      QuietLine("No leaks were found by a walk of ", walked_at_exit),
      QuietLine("Nothing found in short samples of ", by_coverage[Coverage::kSampled]),
      QuietLine("No leaks and no errors among the blocks seen in ",
                by_coverage[Coverage::kSinceAttach]),
      QuietLine("No leaks and no errors in ", by_coverage[Coverage::kExact]));
}

}  // namespace mlbpf
