// Starts a command and follows it and its descendants with ptrace, so that a listener can probe
// each program before its first allocation, and scan it before its memory goes.
//
// It uses only stops that the kernel undoes when a tracer dies: no SIGSTOP for a target, no
// breakpoint.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/command_process.h"
#include "collector/driver.h"
#include "collector/launch_listener.h"
#include "collector/launch_options.h"
#include "collector/own_process.h"

namespace mlbpf {

class Launcher : public Driver {
 public:
  // The listener must outlive it. The command runs its first instruction only in Advance.
  static absl::StatusOr<std::unique_ptr<Launcher>> Start(const OwnProcess& self,
                                                         LaunchListener& listener,
                                                         LaunchOptions options);

  bool Advance() override;
  bool Done() const override { return tasks_.empty() && orphans_.empty(); }
  void Stopping() override;
  absl::Duration Grace() const override { return absl::Milliseconds(300); }

  absl::Duration PollTimeout() const override;

  // Passes a signal that mlbpf got on to the command, unless that gets the same one by itself.
  void Forward(int signal);

  pid_t command_pid() const { return command_; }
  // As a shell gives it. None while the command runs.
  std::optional<int> command_status() const;
  // The signal that killed the command, or 0.
  int fatal_signal() const;
  // Why the command could not be executed.
  absl::Status StartError() const { return ReadStartError(start_errors_, options_); }

 private:
  struct Task {
    pid_t process = 0;
    // It is in a system call that may do so.
    bool mapping_code = false;
    bool moving_code = false;
    bool exiting = false;
  };
  struct Family {
    pid_t lender = 0;  // Whose memory it uses, from a vfork until it execs.
    int calls_to_trace = 0;
    bool is_judged = false;
    std::vector<ThreadState> killed_threads;
  };

  Launcher(LaunchListener& listener, LaunchOptions options);

  bool HandleOne();
  void OnStop(pid_t task, int signal, int event);
  void OnDeath(pid_t task, int status);
  bool SkipsCopiedBreakpoint(pid_t task);
  void OnFirstStop(pid_t task);
  void AdoptOrphans();
  void OnSpawn(pid_t parent, pid_t child, bool shares_memory);
  void OnSystemCall(pid_t task);
  void OnExec(pid_t pid, pid_t former_id);
  // A thread of the process whose exit stop is still to be handled, or 0.
  pid_t FindSurvivor(pid_t pid) const;
  void OnExit(pid_t task);
  // The task is at its exit stop.
  bool RanOutOfMemory(pid_t pid, pid_t task);
  // True if the task, which is entering execve, has been let go.
  bool ReleasesPrivileged(pid_t task, uint64_t path_address);
  void Release(pid_t pid);
  void ForwardSignals();
  void ReturnMemory(pid_t pid);
  bool TracesCalls(pid_t pid);
  void Resume(pid_t task, int signal = 0);

  LaunchListener& listener_;
  const LaunchOptions options_;
  // Under a tracer without privileges, an exec gives none.
  const bool drops_privileges_;
  pid_t command_ = 0;
  bool has_released_command_ = false;
  Fd start_errors_;
  std::optional<int> wait_status_;  // Of the command.
  // By signal: when the command last got it, and when mlbpf got one that is yet to be passed on.
  std::map<int, absl::Duration> command_signals_;
  std::map<int, absl::Duration> own_signals_;
  std::map<pid_t, Task> tasks_;
  std::map<pid_t, Family> processes_;
  // New tasks that have stopped before their parent has told of them, and since when.
  std::map<pid_t, absl::Duration> orphans_;
};

}  // namespace mlbpf
