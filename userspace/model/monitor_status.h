// How the monitoring of the whole machine is going.
#pragma once

#include <string>
#include <vector>

namespace mlbpf {

struct MonitorStatus {
  bool exact = false;  // Then only the counts and the shortages are set.
  double budget = 0;
  double trap_seconds = 0;
  double stepped_trap_seconds = 0;
  double share_used = 0;  // Of all processors' time, by the budgeted processes' traps.
  double walk_seconds = 0;
  double first_walk_seconds = 0;  // Of those, what the first walks of growing processes took.
  int max_probed = 0;
  int traced = 0;
  int sampled = 0;
  int counters = 0;
  std::vector<std::string> shortages;  // What mlbpf has run out of.
  std::string why_no_probes;           // It is empty unless the service runs on walks alone.
};

}  // namespace mlbpf
