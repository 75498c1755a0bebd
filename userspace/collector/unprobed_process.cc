#include "collector/unprobed_process.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "analysis/earlier_findings.h"
#include "base/units.h"
#include "budget/action.h"

namespace mlbpf {
namespace {

std::string WhyNotTraced(const MonitoredProcess& monitored, const BudgetState& budget,
                         const BudgetScheduler& scheduler) {
  if (budget.rule == ProbeRule::kExcluded) {
    if (monitored.has_manual_rule) return "removed with mlbpf ctl";
    return monitored.is_shell ? "a shell gets probes only if a rule includes or pins it"
                              : "excluded by a rule";
  }
  if (!monitored.untraceable.ok()) return std::string(monitored.untraceable.message());
  if (budget.is_busy) {
    return absl::StrCat(budget.slows_children ? "its probes would slow the children that it forks; "
                                              : "too busy to trace all the time; ",
                        FormatCount(monitored.known.overhead.windows, "window"), " so far");
  }
  if (scheduler.IsShort()) return "waiting for its turn: mlbpf is short of resources";
  if (scheduler.FreeSlots() > 0) return "waiting for its turn: probes go on as the budget allows";
  return absl::StrCat("waiting for its turn: --max-probed is ", scheduler.max_probed());
}

}  // namespace

bool IsSampled(const MonitoredProcess& monitored, const BudgetState& budget) {
  return monitored.past && (budget.is_busy || HasLossesOrErrors(*monitored.past));
}

Process DescribeUnprobed(const MonitoredProcess& monitored, const BudgetState& budget,
                         const BudgetScheduler& scheduler) {
  const bool is_sampled = IsSampled(monitored, budget);
  Process process = is_sampled ? *monitored.past : monitored.known;
  process.command = monitored.known.command;
  process.exe = monitored.known.exe;
  process.coverage = is_sampled ? Coverage::kSampled : Coverage::kCounters;
  process.coverage_reason = WhyNotTraced(monitored, budget, scheduler);
  process.trace_failed = budget.rule != ProbeRule::kExcluded && !monitored.untraceable.ok();
  return process;
}

}  // namespace mlbpf
