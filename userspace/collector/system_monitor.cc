#include "collector/system_monitor.h"

#include "collector/budgeted_monitor.h"
#include "collector/exact_monitor.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<SystemMonitor>> SystemMonitor::Start(Collector& collector,
                                                                    MonitorPolicy policy,
                                                                    const std::string& output) {
  // Nobody has asked for this very process to be traced, so it gets all the time it may need.
  constexpr double kOwnCodeDelaySeconds = 30;
  collector.context().engine.executables().set_delay_seconds(kOwnCodeDelaySeconds);
  collector.processes().CoverWholeMachine();
  const std::string path = output.empty() ? "" : output + ".removed";
  ASSIGN_OR_RETURN(RemovedProcesses removed, RemovedProcesses::Load(path));
  if (!collector.context().options.probes.for_everyone) {
    return StartBudgetedMonitor(collector, std::move(policy), std::move(removed));
  }
  if (removed.empty()) return StartExactMonitor(collector);
  return absl::FailedPreconditionError(
      "--exact would probe processes that were removed with mlbpf ctl. To allow that, delete " +
      path);
}

}  // namespace mlbpf
