// What /proc and ptrace tell of threads, for kernels on which BPF cannot read them.
#pragma once

#include <vector>

#include "proc/process_dir.h"
#include "target/thread_state.h"

namespace mlbpf {

// The threads that still have the process's memory; with `only_thread`, that one. Only those that
// the calling thread holds in a ptrace stop come with registers.
std::vector<ThreadState> ListThreads(pid_t pid, pid_t only_thread);

// The number of the system call that a stopped thread is in. Negative if it is in none.
int64_t SystemCallOf(pid_t thread);

}  // namespace mlbpf
