// Monitors every process through /proc, and lets a BudgetScheduler decide which get probes.
#pragma once

#include "collector/removed_processes.h"
#include "collector/system_monitor.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<SystemMonitor>> StartBudgetedMonitor(Collector& collector,
                                                                    MonitorPolicy policy,
                                                                    RemovedProcesses removed);

}  // namespace mlbpf
