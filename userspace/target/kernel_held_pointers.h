// Words that a process has given the kernel to hand back later, and which may be its only pointers
// to some blocks.
#pragma once

#include <cstdint>
#include <vector>

#include "proc/process_dir.h"

namespace mlbpf {

struct KernelHeldPointers {
  std::vector<uint64_t> epoll_data;
  std::vector<uint64_t> timer_values;
  bool hides_timers = false;   // The kernel lacks CONFIG_CHECKPOINT_RESTORE.
  bool hides_epoll = false;    // A core does not hold what was given to epoll.
  bool uses_io_uring = false;  // Its requests in flight hold more, which nothing shows.
};

absl::StatusOr<KernelHeldPointers> ReadKernelHeldPointers(const ProcessDir& process);

}  // namespace mlbpf
