#include "scan/scanned_process.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "base/units.h"
#include "scan/root_finder.h"
#include "scan/roots.h"
#include "target/kernel_held_pointers.h"
#include "target/proc_register_reader.h"
#include "target/register_reader.h"

namespace mlbpf {
namespace {

// Longer than a time slice, so that a thread that was waiting for a CPU gets on.
constexpr absl::Duration kPause = absl::Milliseconds(5);
// Saving vector registers takes a turn on each busy CPU, so not every look does it.
constexpr int kLooksPerVisit = 8;
// Each pass under a window's probes slows its target. Only suspects make for more than two.
constexpr int kProbedPasses = 4;
constexpr int kMostCatchUps = 8;

std::vector<uint64_t> StartsOfWritten(const std::vector<MemoryArea>& areas) {
  std::vector<uint64_t> starts;
  for (const MemoryArea& area : areas) {
    if (area.may_hold_pointers) starts.push_back(area.range.start);
  }
  return starts;
}

bool IsWritten(const std::vector<MemoryArea>& areas, uint64_t address) {
  const MemoryArea* area = FindArea(areas, address);
  return area != nullptr && area->may_hold_pointers;
}

}  // namespace

ScannedProcess::ScannedProcess(Target& target, const ScanRequest& request,
                               absl::Span<const Block> blocks)
    : target_(target), request_(request) {
  if (request.allocator_sites.empty()) return;
  for (const Block& block : blocks) {
    if (std::ranges::count(request.allocator_sites, block.site) != 0) {
      allocator_blocks_.push_back(block.address);
    }
  }
}

absl::Status ScannedProcess::ReadThreads() {
  const RegisterRefresh refresh = looks_++ % kLooksPerVisit == 1
                                      ? RegisterRefresh::kAllRegisters
                                      : RegisterRefresh::kGeneralRegisters;
  ASSIGN_OR_RETURN(threads_, target_.ReadThreads(refresh));
  if (threads_.empty()) return absl::AbortedError("the process ended during the scan");
  int64_t unread = 0;
  for (const ThreadState& thread : threads_) {
    lacks_registers_ |= thread.registers.empty();
    unread += thread.registers.empty() ? RegisterCapacity() : thread.unread_registers;
  }
  unread_registers_ = std::min(unread_registers_, unread);
  return absl::OkStatus();
}

absl::StatusOr<PassView> ScannedProcess::Look() {
  if (looks_ == kProbedPasses && request_.after_probed_passes) request_.after_probed_passes();
  RETURN_IF_ERROR(ReadThreads());
  EndPass();
  ASSIGN_OR_RETURN(const std::shared_ptr<TargetMemory> memory, target_.OpenMemory());
  if (!first_memory_) first_memory_ = memory;
  ASSIGN_OR_RETURN(const KernelHeldPointers kernel_words, target_.ReadKernelHeldPointers());
  uses_io_uring_ |= kernel_words.uses_io_uring;
  hides_epoll_ |= kernel_words.hides_epoll;
  hides_timers_ |= kernel_words.hides_timers && request_.uses_timers;
  NoteAreas(memory->areas());
  // After an exec the same pid shows another program's memory.
  RETURN_IF_ERROR(first_memory_->CheckAlive());
  FoundRoots found = FindRoots(target_, request_, *memory, threads_, kernel_words);
  found.roots.held.push_back({RootKind::kAllocator, "the allocator", allocator_blocks_});
  unjoined_threads_ = std::move(found.unjoined_threads);
  memory->TakeUnread();  // The pass meets those pages again.
  latest_memory_ = memory;
  catch_ups_ = 0;
  if (!request_.without_free_memory) return PassView{std::move(found.roots), memory};
  return PassView{std::move(found.roots), request_.without_free_memory(memory)};
}

// A mapping that was there both before and after a reading has been read. One that has gone may
// have passed its pointers on to one that is new.
absl::StatusOr<std::optional<PassView>> ScannedProcess::LookAgain() {
  if (catch_ups_ == 0) {
    ASSIGN_OR_RETURN(const bool still, StoodStill());
    if (still) {
      unstable_lead_ = -kMostCatchUps;
      return std::nullopt;
    }
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<TargetMemory> memory, target_.OpenMemory());
  RETURN_IF_ERROR(first_memory_->CheckAlive());
  const std::vector<MemoryArea>& areas = memory->areas();
  const bool is_stable = catch_ups_ == 0 ? StartsOfWritten(areas) == written_areas_
                                         : std::ranges::all_of(written_areas_, [&](uint64_t start) {
                                             return IsWritten(areas, start);
                                           });
  if (is_stable || catch_ups_++ == kMostCatchUps) {
    unstable_lead_ += is_stable ? -1 : 1;
    return std::nullopt;
  }
  NoteAreas(areas);
  return PassView{FindRoots(target_, request_, *memory, threads_, {}).roots, memory};
}

void ScannedProcess::NoteAreas(const std::vector<MemoryArea>& areas) {
  written_areas_ = StartsOfWritten(areas);
  for (const MemoryArea& area : areas) {
    uses_aio_ |= area.path == "/[aio]";
    // A ring may live on without a descriptor.
    uses_io_uring_ |= area.path == "anon_inode:[io_uring]";
    if (area.shared && area.may_hold_pointers && !IsSharedMemory(area)) written_file_ = area.path;
  }
}

absl::StatusOr<bool> ScannedProcess::StoodStill() {
  ASSIGN_OR_RETURN(const std::vector<ThreadState> now,
                   target_.ReadThreads(RegisterRefresh::kNothing));
  return std::ranges::equal(threads_, now, [](const ThreadState& a, const ThreadState& b) {
    return a.id == b.id && a.context_switches == b.context_switches && !a.running && !b.running;
  });
}

absl::StatusOr<std::vector<Block>> ScannedProcess::Drain() {
  ASSIGN_OR_RETURN(std::vector<Block> blocks, request_.drain());
  RETURN_IF_ERROR(first_memory_->CheckAlive());
  return blocks;
}

uint64_t ScannedProcess::Pause() {
  absl::SleepFor(kPause);
  return MonotonicNanos();
}

std::string ScannedProcess::Describe(const RootPointer& root) {
  if (root.address == 0) return *root.name;
  if (root.kind == RootKind::kGlobal && request_.name_global) {
    if (const std::string name = request_.name_global(root.address); !name.empty()) {
      return "global " + name;
    }
  }
  return absl::StrCat(*root.name, " at ", FormatAddress(root.address));
}

std::vector<std::string> ScannedProcess::Doubts() {
  EndPass();
  std::vector<std::string> doubts;
  if (uses_io_uring_) doubts.push_back("io_uring may hold pointers that cannot be read");
  if (uses_aio_) doubts.push_back("the kernel may hold pointers in AIO requests");
  if (hides_timers_) doubts.push_back("the values of timers cannot be read");
  if (hides_epoll_) doubts.push_back("a core lacks the pointers that were given to epoll");
  if (unstable_lead_ > 0) doubts.push_back("mappings came and went faster than they could be read");
  if (unread_.swapped_bytes != 0) {
    doubts.push_back(absl::StrCat(FormatSize(unread_.swapped_bytes),
                                  " in swap was not read (--read-swap reads it)"));
  }
  if (unread_.forbidden_bytes != 0) {
    doubts.push_back(FormatSize(unread_.forbidden_bytes) +
                     " of shared memory can be read only by root");
  }
  if (unread_.missing_bytes != 0) {
    doubts.push_back("the core is cut short, and lacks " + FormatSize(unread_.missing_bytes));
  }
  const uint64_t unsearched = unread_.unsearched_bytes + target_.UnsearchedBytes();
  if (unsearched != 0) {
    doubts.push_back(absl::StrCat("there was no time to look for every used page in ",
                                  FormatSize(unsearched), " of nearly empty mappings"));
  }
  return doubts;
}

void ScannedProcess::EndPass() {
  if (latest_memory_ == nullptr) return;
  const UnreadMemory unread = latest_memory_->TakeUnread();
  swap_changed_ |= latest_memory_ != first_memory_ && unread.swapped_bytes != unread_.swapped_bytes;
  unread_ = {std::max(unread_.swapped_bytes, unread.swapped_bytes),
             std::max(unread_.unsearched_bytes, unread.unsearched_bytes),
             std::max(unread_.forbidden_bytes, unread.forbidden_bytes), unread.missing_bytes};
  latest_memory_.reset();
}

}  // namespace mlbpf
