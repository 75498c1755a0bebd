// The registers of a process's threads, read through BPF while they run. Without the kernel's
// BTF, only those of threads that mlbpf holds can be read.
#pragma once

#include <sys/types.h>

#include <memory>
#include <mutex>
#include <vector>

#include "base/status.h"
#include "model/thread_state.h"

struct threads_bpf;

namespace mlbpf {

// The kernel saves a running thread's general registers only when it is interrupted, and its vector
// registers only when it leaves the CPU.
enum class Freshen { kNothing, kGeneralRegisters, kAllRegisters };

// Any thread may use it. Calls take turns.
class ThreadReader {
 public:
  static absl::StatusOr<std::unique_ptr<ThreadReader>> Create();
  ~ThreadReader();

  // The threads that still have the process's memory; with `only_thread`, that one.
  absl::StatusOr<std::vector<ThreadState>> Read(pid_t pid, pid_t only_thread, Freshen freshen);

 private:
  ThreadReader();

  std::mutex mutex_;
  std::unique_ptr<threads_bpf, void (*)(threads_bpf*)> skeleton_;
};

}  // namespace mlbpf
