// One program that the service monitors, with or without probes. The scheduler keeps what it may
// cost. Times are monotonic seconds.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>

#include "base/status.h"
#include "collector/background_stats.h"
#include "model/snapshot.h"

namespace mlbpf {

struct MonitoredProcess {
  Process known;  // This has its identity, stats and overhead.
  uint64_t serial = 0;
  double program_start =
      0;  // It is set where that is known to be later than the start of the process.

  // The monitor keeps these.
  BackgroundStats stats;
  bool has_manual_rule = false;  // `mlbpf ctl` has named it.
  bool is_shell = false;
  double last_ran = 0;
  uint64_t cpu_ns = 0;
  uint64_t stats_cpu_ns = 0;

  // ProbePeriods leaves these behind.
  absl::Status untraceable;     // This is why its last period saw nothing.
  std::optional<Process> past;  // Its last period showed this, with the findings of all before.
};

using MonitoredProcesses = std::map<pid_t, MonitoredProcess>;

}  // namespace mlbpf
