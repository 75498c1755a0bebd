// Learns of threads what /proc tells, which needs no BPF and no stop. That is the stack pointer and
// the arguments of a thread that sleeps in a system call, and nothing of one that runs.
#pragma once

#include <sys/types.h>

#include <vector>

#include "base/status.h"
#include "target/register_reader.h"
#include "target/thread_state.h"

namespace mlbpf {

class ProcRegisterReader : public RegisterReader {
 public:
  absl::StatusOr<std::vector<ThreadState>> Read(pid_t pid, pid_t only_thread,
                                                RegisterRefresh refresh) override;
};

// How many pointers the general and vector registers of a running thread can hold.
int RegisterCapacity();

}  // namespace mlbpf
