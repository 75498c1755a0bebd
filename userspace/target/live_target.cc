#include "target/live_target.h"

#include <algorithm>
#include <utility>

#include "proc/stat_file.h"

namespace mlbpf {

LiveTarget::LiveTarget(pid_t pid, RegisterReader& registers, Options options)
    : pid_(pid),
      registers_(registers),
      options_(std::move(options)),
      thread_(is_exiting() ? options_.exiting_thread : OldestLiveThread(pid)) {
  scan_.read_swap = options_.read_swap || is_exiting();
  scan_.may_go_on = options_.may_go_on;
}

ProcessDir LiveTarget::Directory() {
  if (!is_exiting() && !IsAlive()) thread_ = OldestLiveThread(pid_);
  return ProcessDir(thread_);
}

absl::StatusOr<std::vector<ThreadState>> LiveTarget::ReadThreads(RegisterRefresh refresh) {
  if (!is_exiting()) return registers_.Read(pid_, 0, refresh);
  ASSIGN_OR_RETURN(std::vector<ThreadState> threads,
                   registers_.Read(pid_, 0, RegisterRefresh::kNothing));
  if (threads.empty()) return threads;
  // The other threads that are still listed have gone past their last stop.
  std::erase_if(threads, [&](const ThreadState& thread) {
    return thread.id != options_.exiting_thread && thread.registers.empty();
  });
  for (const ThreadState& killed : options_.killed_threads) {
    if (std::ranges::count(threads, killed.id, &ThreadState::id) == 0) threads.push_back(killed);
  }
  return threads;
}

absl::StatusOr<std::unique_ptr<TargetMemory>> LiveTarget::OpenMemory() {
  return ProcessMemory::Open(Directory(), scan_);
}

absl::StatusOr<KernelHeldPointers> LiveTarget::ReadKernelHeldPointers() {
  return mlbpf::ReadKernelHeldPointers(Directory());
}

uint64_t LiveTarget::MainStackStart() {
  return ReadStatFile(Directory()).value_or(StatFile()).stack_start;
}

uint64_t LiveTarget::UnsearchedBytes() const {
  return scan_.sparse.UnsearchedBytes(/*was_running=*/!is_exiting());
}

bool LiveTarget::IsAlive() const { return ProcessDir(thread_).ReadLink("exe").ok(); }

}  // namespace mlbpf
