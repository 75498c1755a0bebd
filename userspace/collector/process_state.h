// The state that a process is in when it is described.
#pragma once

#include <sys/types.h>

#include <vector>

#include "target/thread_state.h"

namespace mlbpf {

struct ProcessState {
  enum class Kind {
    kRunning,
    kExiting,  // Its last thread is held, with the memory still there.
    kGone,
    kReplaced,  // By an exec.
  };
  Kind kind = Kind::kRunning;
  pid_t last_thread = 0;
  std::vector<ThreadState> killed_threads;
  bool out_of_memory = false;
};

}  // namespace mlbpf
