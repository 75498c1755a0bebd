// What a Launcher tells of the processes that it judges. Each call comes while the process is held.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "collector/process_state.h"
#include "probes/probed_process.h"
#include "target/thread_state.h"

namespace mlbpf {

class LaunchListener {
 public:
  virtual ~LaunchListener() = default;

  // The process is at the first instruction of a program. `is_asked` if the user named that.
  virtual void OnExec(pid_t pid, bool is_asked) = 0;
  // `parent` is 0 if it is not known.
  virtual void OnFork(pid_t pid, pid_t parent) = 0;
  // Its program has exited or has been replaced.
  virtual void OnProgramEnd(pid_t pid, const ProcessState& state) = 0;
  // It has died, or its next program is not to be judged.
  virtual void OnGone(pid_t pid) = 0;
  // It is let go, since it would lose its privileges under ptrace.
  virtual void OnPrivilegedExec(pid_t /*pid*/, const std::string& /*program*/, bool /*is_asked*/) {}
  // One state, or none, of a thread that is at its exit stop.
  virtual std::vector<ThreadState> ReadThread(pid_t pid, pid_t thread) = 0;

  // Without probes, no system call needs to stop for them.
  virtual bool has_probes() const { return false; }
  // Null if the process has none.
  virtual ProbedProcess* FindProbes(pid_t /*pid*/) { return nullptr; }
  virtual void DispatchProbeEvents() {}
};

}  // namespace mlbpf
