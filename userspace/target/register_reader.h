// Reads the registers of threads that keep running. That takes BPF, so probes/ implements it.
#pragma once

#include <sys/types.h>

#include <vector>

#include "base/status.h"
#include "target/thread_state.h"

namespace mlbpf {

// The kernel saves a running thread's general registers only when it is interrupted, and its vector
// registers only when it leaves the CPU.
enum class RegisterRefresh { kNothing, kGeneralRegisters, kAllRegisters };

// Any thread may use it.
class RegisterReader {
 public:
  virtual ~RegisterReader() = default;
  // Gives the threads that still have the process's memory, or only `only_thread` if that is set.
  virtual absl::StatusOr<std::vector<ThreadState>> Read(pid_t pid, pid_t only_thread,
                                                        RegisterRefresh refresh) = 0;
};

}  // namespace mlbpf
