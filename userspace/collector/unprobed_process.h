// What a snapshot says of a process that the service is not tracing.
#pragma once

#include "budget/scheduler.h"
#include "collector/monitored_process.h"
#include "model/snapshot.h"

namespace mlbpf {

// Tells whether what its earlier periods found stands for a process that has no probes now.
bool IsSampled(const MonitoredProcess& monitored, const BudgetState& budget);

// Describes such a process, with the reason why it is not traced.
Process DescribeUnprobed(const MonitoredProcess& monitored, const BudgetState& budget,
                         const BudgetScheduler& scheduler);

}  // namespace mlbpf
