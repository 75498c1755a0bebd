// Monitors every process through /proc, or those of a selection, and lets the budget decide which
// get probes and walks.
#pragma once

#include <optional>

#include "collector/removed_processes.h"
#include "collector/system_monitor.h"
#include "proc/selection.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<SystemMonitor>> StartBudgetedMonitor(
    Collector& collector, MonitorPolicy policy, RemovedProcesses removed,
    std::optional<Selection> selection);

}  // namespace mlbpf
