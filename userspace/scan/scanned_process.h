// A Linux process as the passes of one scan see it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "base/status.h"
#include "model/block.h"
#include "scan/leak_scan.h"
#include "scan/memory_pass.h"
#include "scan/reachability.h"
#include "scan/thread_stacks.h"
#include "target/mapped_file.h"
#include "target/memory_areas.h"
#include "target/target.h"
#include "target/thread_state.h"

namespace mlbpf {

class ScannedProcess : public ScanTarget {
 public:
  ScannedProcess(Target& target, const ScanRequest& request, absl::Span<const Block> blocks);

  absl::StatusOr<PassView> Look() override;
  absl::StatusOr<std::optional<PassView>> LookAgain() override;
  absl::StatusOr<bool> StoodStill() override;
  absl::StatusOr<std::vector<Block>> Drain() override;
  uint64_t Pause() override;
  std::string Describe(const RootPointer& root) override;

  // The rest is for after the last pass.
  // Why a block that no pass reached may have a pointer to it all the same.
  std::vector<std::string> Doubts();
  // Pages that go to swap or come back make a lost block look as if someone had written to it.
  bool swap_changed() const { return swap_changed_; }
  bool lacks_registers() const { return lacks_registers_; }
  // How many pointers the registers could hold that the best pass did not see.
  int64_t unread_registers() const { return unread_registers_; }
  const UnreadMemory& unread() const { return unread_; }
  // One of those that it writes through a mapping, or empty.
  const std::string& written_file() const { return written_file_; }
  const std::vector<ThreadStack>& unjoined_threads() const { return unjoined_threads_; }

 private:
  absl::Status ReadThreads();
  void NoteAreas(const std::vector<MemoryArea>& areas);
  void EndPass();

  Target& target_;
  const ScanRequest& request_;
  std::vector<uint64_t> allocator_blocks_;
  std::vector<ThreadState> threads_;
  std::vector<ThreadStack> unjoined_threads_;
  std::shared_ptr<TargetMemory> first_memory_;
  std::shared_ptr<TargetMemory> latest_memory_;
  UnreadMemory unread_;  // The most that one pass left out.
  bool swap_changed_ = false;
  int looks_ = 0;

  std::vector<uint64_t> written_areas_;  // Their starts, in the last view.
  int catch_ups_ = 0;                    // Of the current pass.
  // Of the passes that tried to catch up, how many more failed than succeeded.
  int unstable_lead_ = 0;

  bool uses_io_uring_ = false;
  bool uses_aio_ = false;
  bool hides_timers_ = false;
  bool hides_epoll_ = false;
  bool lacks_registers_ = false;
  int64_t unread_registers_ = INT64_MAX;
  std::string written_file_;
};

}  // namespace mlbpf
