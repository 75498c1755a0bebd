// One debug register of every thread of a process, also of those that it starts later. A write to
// its address runs a BPF program in the writing thread. It ends at an exec, and with mlbpf.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "base/fd.h"

namespace mlbpf {

class Watchpoint {
 public:
  // `size` is 1, 2, 4 or 8, and divides the address. ResourceExhausted: no register is free.
  static absl::StatusOr<Watchpoint> Set(pid_t pid, uint64_t address, int size, int program);

  uint64_t address() const { return settings_.bp_addr; }
  absl::Status Move(uint64_t address);

 private:
  Watchpoint() = default;

  perf_event_attr settings_{};
  std::vector<Fd> events_;
};

}  // namespace mlbpf
