// The cheapest signs of a process's life, for monitoring thousands of them every second.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/footprint.h"
#include "proc/process_dir.h"

namespace mlbpf {

// The processor time of all its threads, in nanoseconds. While it stands still, so does the
// process.
std::optional<uint64_t> ReadCpuTime(pid_t pid);

// Finds the processes that have started, mostly without listing all those that have not.
class NewProcessFinder {
 public:
  // It may give older ones too. One that a call misses, a later call gives.
  std::vector<pid_t> Next();

 private:
  pid_t newest_ = 0;
  int calls_ = 0;
};

absl::StatusOr<Footprint> ReadFootprint(const ProcessDir& thread);

}  // namespace mlbpf
