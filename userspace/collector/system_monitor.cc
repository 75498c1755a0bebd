#include "collector/system_monitor.h"

#include <optional>

#include "arch/processor.h"
#include "collector/budgeted_monitor.h"
#include "collector/exact_monitor.h"
#include "collector/options.h"
#include "probes/options.h"
#include "proc/selection.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<SystemMonitor>> SystemMonitor::Start(Collector& collector,
                                                                    MonitorPolicy policy,
                                                                    const std::string& output) {
  // Nobody has asked for this very process to be traced, so it gets all the time it may need.
  constexpr double kOwnCodeDelaySeconds = 30;
  collector.context().engine.executables().set_delay_seconds(kOwnCodeDelaySeconds);
  collector.processes().CoverWholeMachine();
  const std::string path = RemovedProcesses::PathBeside(output);
  ASSIGN_OR_RETURN(RemovedProcesses removed, RemovedProcesses::Load(path));
  if (!collector.context().options.probes.for_everyone) {
    return StartBudgetedMonitor(collector, std::move(policy), std::move(removed), std::nullopt);
  }
  if (removed.empty()) return StartExactMonitor(collector);
  return absl::FailedPreconditionError(
      "--exact would probe processes that were removed with mlbpf ctl. To allow that, delete " +
      path);
}

absl::StatusOr<std::unique_ptr<SystemMonitor>> SystemMonitor::StartOn(Collector& collector,
                                                                      MonitorPolicy policy,
                                                                      Selection selection) {
  ASSIGN_OR_RETURN(RemovedProcesses none, RemovedProcesses::Load(""));
  return StartBudgetedMonitor(collector, std::move(policy), std::move(none), std::move(selection));
}

void SystemMonitor::Prepare(CollectorOptions& options) {
  options.is_service = true;
  if (kOnX86 && !options.probes.for_everyone) options.probes.faults = Faults::kPicked;
}

}  // namespace mlbpf
