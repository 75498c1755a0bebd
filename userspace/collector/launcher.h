// Starts a command and follows it and its descendants with ptrace, so that each program is probed
// before its first allocation and scanned before its memory goes.
//
// It uses only stops that the kernel undoes when a tracer dies: no SIGSTOP for a target, no
// breakpoint.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/collector.h"
#include "collector/driver.h"
#include "collector/own_process.h"

namespace mlbpf {

class Launcher : public Driver {
 public:
  // Sets what a collector needs that is to be driven by one.
  static void Prepare(CollectorOptions& options);
  static absl::StatusOr<std::unique_ptr<Launcher>> Start(const OwnProcess& self,
                                                         Collector& collector,
                                                         const std::vector<std::string>& command);

  bool Advance() override;
  bool Done() const override { return tasks_.empty() && orphans_.empty(); }
  void Stopping() override;
  absl::Duration Grace() const override { return absl::Milliseconds(300); }

  // As a shell gives it. None while the command runs.
  std::optional<int> command_status() const { return command_status_; }
  // Why the command could not be executed, or 0.
  int ExecError() const;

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
    std::vector<ThreadState> killed_threads;
  };

  explicit Launcher(Collector& collector) : collector_(collector) {}

  bool HandleOne();
  void OnStop(pid_t task, int signal, int event);
  void OnDeath(pid_t task, int status);
  bool SkipsCopiedBreakpoint(pid_t task);
  void OnFirstStop(pid_t task);
  void AdoptOrphans();
  void OnSpawn(pid_t parent, pid_t child, bool shares_memory);
  void OnSystemCall(pid_t task);
  void OnExec(pid_t pid, pid_t former_id);
  void OnExit(pid_t task);
  // These two are for a task at its exit stop. The first gives one state, or none.
  std::vector<ThreadState> ReadThread(pid_t pid, pid_t task);
  bool RanOutOfMemory(pid_t pid, pid_t task);
  // `parent` is that of a fork, or null.
  void StartTracing(pid_t pid, bool from_first_instruction, const ProbedProcess* parent = nullptr);
  void ReturnMemory(pid_t pid);
  bool TracesCalls(pid_t pid);
  void Resume(pid_t task, int signal = 0);

  Collector& collector_;
  pid_t command_ = 0;
  Fd exec_error_;
  std::optional<int> command_status_;
  std::map<pid_t, Task> tasks_;
  std::map<pid_t, Family> processes_;
  // New tasks that have stopped before their parent has told of them, and since when.
  std::map<pid_t, absl::Duration> orphans_;
};

}  // namespace mlbpf
