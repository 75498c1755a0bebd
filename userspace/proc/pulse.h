// The cheapest signs of a process's life, for watching thousands of them every second.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "proc/process_dir.h"

namespace mlbpf {

// The processor time of all its threads, in nanoseconds. While it stands still, so does the
// process.
std::optional<uint64_t> ReadCpuTime(pid_t pid);

// Finds the processes that have started, mostly without listing all those that have not.
class NewcomerFinder {
 public:
  // It may give older ones too. One that a call misses, a later call gives.
  std::vector<pid_t> Next();

 private:
  pid_t newest_ = 0;
  int calls_ = 0;
};

struct Footprint {
  int64_t anon_bytes = 0;  // Resident.
  int64_t data_bytes = 0;  // Private writable mappings, whether touched or not.

  int64_t GrowthFrom(const Footprint& before) const {
    return std::max(anon_bytes - before.anon_bytes, data_bytes - before.data_bytes);
  }
};

absl::StatusOr<Footprint> ReadFootprint(const ProcessDir& thread);

}  // namespace mlbpf
