// A Target for a process on this machine, which it reads through /proc. Each scan has its own.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/status.h"
#include "proc/process_dir.h"
#include "target/code_map.h"
#include "target/kernel_held_pointers.h"
#include "target/process_memory.h"
#include "target/register_reader.h"
#include "target/target.h"
#include "target/thread_state.h"

namespace mlbpf {

class LiveTarget : public Target {
 public:
  struct Options {
    // If this is set, the process is exiting. This is its last thread, which ptrace holds.
    pid_t exiting_thread = 0;
    // The threads that the exit has killed, as they were at their exit stops.
    std::vector<ThreadState> killed_threads;
    const CodeMap* modules = nullptr;
    bool read_swap = false;  // Swapped pages may be read back in.
    // It is asked often, and an error ends the reading.
    std::function<absl::Status()> may_go_on = absl::OkStatus;
  };

  LiveTarget(pid_t pid, RegisterReader& registers, Options options);

  pid_t pid() const override { return pid_; }
  absl::StatusOr<std::vector<ThreadState>> ReadThreads(RegisterRefresh refresh) override;
  absl::StatusOr<std::unique_ptr<TargetMemory>> OpenMemory() override;
  absl::StatusOr<KernelHeldPointers> ReadKernelHeldPointers() override;
  uint64_t MainStackStart() override;
  const CodeMap* modules() const override { return options_.modules; }
  uint64_t UnsearchedBytes() const override;
  bool IsAlive() const override;

 private:
  bool is_exiting() const { return options_.exiting_thread != 0; }
  // A thread's directory in /proc shows the memory only for as long as that thread lives.
  ProcessDir Directory();

  const pid_t pid_;
  RegisterReader& registers_;
  const Options options_;
  pid_t thread_;  // Its directory was the last to be read.
  ScanMemory scan_;
};

}  // namespace mlbpf
