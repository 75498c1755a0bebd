// Probes each allocator's file for everyone, so that every program is traced from its first call.
#pragma once

#include "collector/system_monitor.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<SystemMonitor>> StartExactMonitor(Collector& collector);

}  // namespace mlbpf
