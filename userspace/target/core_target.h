// A Target for a core file. It must outlive the memory that it opens.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "base/status.h"
#include "target/code_map.h"
#include "target/core_file.h"
#include "target/kernel_held_pointers.h"
#include "target/memory_areas.h"
#include "target/register_reader.h"
#include "target/target.h"
#include "target/thread_state.h"

namespace mlbpf {

class CoreTarget : public Target {
 public:
  explicit CoreTarget(CoreFile core);

  const CoreFile& core() const { return core_; }
  // For a program that calls epoll_ctl.
  void NoteEpoll() { uses_epoll_ = true; }

  pid_t pid() const override { return core_.pid; }
  absl::StatusOr<std::vector<ThreadState>> ReadThreads(RegisterRefresh) override {
    return core_.threads;
  }
  absl::StatusOr<std::unique_ptr<TargetMemory>> OpenMemory() override;
  absl::StatusOr<KernelHeldPointers> ReadKernelHeldPointers() override {
    return KernelHeldPointers{.hides_timers = true, .hides_epoll = uses_epoll_};
  }
  uint64_t MainStackStart() override { return 0; }
  const CodeMap* modules() const override { return nullptr; }
  uint64_t UnsearchedBytes() const override { return 0; }
  bool IsAlive() const override { return true; }

 private:
  const CoreFile core_;
  std::vector<MemoryArea> areas_;  // One for each segment.
  bool uses_epoll_ = false;
};

}  // namespace mlbpf
