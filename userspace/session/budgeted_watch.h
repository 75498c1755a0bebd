// Watches every process through /proc, and lets a Rationer decide which get probes.
#pragma once

#include "session/removed_processes.h"
#include "session/watch.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<Watch>> StartBudgetedWatch(Session& session, Policy policy,
                                                          RemovedProcesses removed);

}  // namespace mlbpf
