#include "session/leak_scanner.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "analysis/reachability.h"
#include "base/clock.h"
#include "base/units.h"
#include "capture/thread_states.h"
#include "session/root_finder.h"

namespace mlbpf {
namespace {

// Longer than a time slice, so that a thread that was waiting for a CPU gets on.
constexpr absl::Duration kPause = absl::Milliseconds(5);
// Saving vector registers takes a turn on each busy CPU, so not every look does it.
constexpr int kLooksPerVisit = 8;
// Each pass under a window's probes slows its target. Only suspects make for more than two.
constexpr int kWatchedPasses = 4;

class LinuxProcess : public ScanTarget {
 public:
  LinuxProcess(const ScanRequest& request, ThreadReader& reader, absl::Span<const Block> blocks)
      : request_(request), reader_(reader), directory_(request.thread) {
    scan_.read_swap = request.read_swap || request.exiting;
    scan_.may_go_on = request.may_go_on;
    if (request.allocator_sites.empty()) return;
    for (const Block& block : blocks) {
      if (std::ranges::count(request.allocator_sites, block.site) != 0) {
        allocator_blocks_.push_back(block.address);
      }
    }
  }

  absl::StatusOr<View> Look() override {
    if (looks_ == kWatchedPasses && request_.after_watched_passes) request_.after_watched_passes();
    ASSIGN_OR_RETURN(threads_, reader_.Read(request_.pid, 0, NextFreshening()));
    if (threads_.empty()) return absl::AbortedError("the process ended during the scan");
    // At an exit, the other threads that are still listed have gone past their last stop.
    std::erase_if(threads_, [&](const ThreadState& thread) {
      return request_.exiting && thread.id != request_.thread && thread.registers.empty();
    });
    for (const ThreadState& killed : request_.killed_threads) {
      if (std::ranges::count(threads_, killed.id, &ThreadState::id) == 0) {
        threads_.push_back(killed);
      }
    }
    for (const ThreadState& thread : threads_) lacks_registers_ |= thread.registers.empty();
    // The thread whose /proc shows the memory may have ended since the last look.
    if (!request_.exiting) directory_ = ProcessDir(threads_.front().id);
    EndPass();
    ASSIGN_OR_RETURN(const std::shared_ptr<ProcessMemory> memory,
                     ProcessMemory::Open(directory_, scan_));
    if (!first_memory_) first_memory_ = memory;
    ASSIGN_OR_RETURN(const KernelWords kernel_words, ReadKernelWords(directory_));
    uses_io_uring_ |= kernel_words.uses_io_uring;
    // After an exec the same pid shows another program's memory.
    RETURN_IF_ERROR(first_memory_->CheckAlive());
    Roots roots = FindRoots(request_, *memory, threads_, kernel_words);
    roots.held.push_back({RootKind::kAllocator, "the allocator", allocator_blocks_});
    memory->TakeUnread();  // The pass meets those pages again.
    latest_memory_ = memory;
    return View{std::move(roots), memory};
  }

  absl::StatusOr<bool> StoodStill() override {
    ASSIGN_OR_RETURN(const std::vector<ThreadState> now,
                     reader_.Read(request_.pid, 0, Freshen::kNothing));
    return std::ranges::equal(threads_, now, [](const ThreadState& a, const ThreadState& b) {
      return a.id == b.id && a.context_switches == b.context_switches && !a.running && !b.running;
    });
  }

  absl::StatusOr<std::vector<Block>> Drain() override {
    ASSIGN_OR_RETURN(std::vector<Block> blocks, request_.drain());
    RETURN_IF_ERROR(first_memory_->CheckAlive());
    return blocks;
  }

  uint64_t Pause() override {
    absl::SleepFor(kPause);
    return MonotonicNanos();
  }

  std::string Describe(const RootPointer& root) override {
    if (root.address == 0) return *root.name;
    if (root.kind == RootKind::kGlobal && request_.name_global) {
      if (const std::string name = request_.name_global(root.address); !name.empty()) {
        return "global " + name;
      }
    }
    return absl::StrCat(*root.name, " at ", FormatAddress(root.address));
  }

  // After the last pass: why a block that no pass reached may have a pointer to it all the same.
  std::vector<std::string> Doubts() {
    EndPass();
    std::vector<std::string> doubts;
    if (uses_io_uring_) doubts.push_back("io_uring may hold pointers that cannot be read");
    if (unread_.swapped_bytes != 0) {
      doubts.push_back(absl::StrCat(FormatSize(unread_.swapped_bytes),
                                    " in swap was not read (--read-swap reads it)"));
    }
    const uint64_t unsearched =
        unread_.unsearched_bytes + scan_.sparse.UnsearchedBytes(!request_.exiting);
    if (unsearched != 0) {
      doubts.push_back(absl::StrCat("there was no time to look for every used page in ",
                                    FormatSize(unsearched), " of nearly empty mappings"));
    }
    return doubts;
  }

  // Pages that go to swap or come back make a lost block look as if someone had written to it.
  bool swap_changed() const { return swap_changed_; }
  bool lacks_registers() const { return lacks_registers_; }

 private:
  void EndPass() {
    if (latest_memory_ == nullptr) return;
    const UnreadMemory unread = latest_memory_->TakeUnread();
    swap_changed_ |=
        latest_memory_ != first_memory_ && unread.swapped_bytes != unread_.swapped_bytes;
    unread_ = {std::max(unread_.swapped_bytes, unread.swapped_bytes),
               std::max(unread_.unsearched_bytes, unread.unsearched_bytes)};
    latest_memory_.reset();
  }

  Freshen NextFreshening() {
    if (request_.exiting) return Freshen::kNothing;
    return looks_++ % kLooksPerVisit == 1 ? Freshen::kAllRegisters : Freshen::kGeneralRegisters;
  }

  const ScanRequest& request_;
  ThreadReader& reader_;
  ProcessDir directory_;
  std::vector<uint64_t> allocator_blocks_;
  std::vector<ThreadState> threads_;
  ScanMemory scan_;
  std::shared_ptr<ProcessMemory> first_memory_;
  std::shared_ptr<ProcessMemory> latest_memory_;
  UnreadMemory unread_;  // The most that one pass left out.
  bool swap_changed_ = false;
  int looks_ = 0;
  bool uses_io_uring_ = false;
  bool lacks_registers_ = false;
};

// Whether there are any.
bool MarkLossesUncertain(Process& process) {
  bool has_losses = false;
  for (Site& site : process.sites) {
    if (!site.verdicts) continue;
    if ((*site.verdicts)[Verdict::kDefinitelyLost].blocks == 0 &&
        (*site.verdicts)[Verdict::kIndirectlyLost].blocks == 0) {
      continue;
    }
    site.uncertain = has_losses = true;
  }
  return has_losses;
}

}  // namespace

LeakScanner::LeakScanner(std::unique_ptr<ThreadReader> threads) : threads_(std::move(threads)) {}

LeakScanner::~LeakScanner() = default;

absl::StatusOr<std::unique_ptr<LeakScanner>> LeakScanner::Create() {
  ASSIGN_OR_RETURN(std::unique_ptr<ThreadReader> threads, ThreadReader::Create());
  return std::unique_ptr<LeakScanner>(new LeakScanner(std::move(threads)));
}

absl::StatusOr<std::vector<ThreadState>> LeakScanner::ReadThreads(pid_t pid, pid_t only_thread) {
  return threads_->Read(pid, only_thread, Freshen::kNothing);
}

void LeakScanner::Judge(const ScanRequest& request, std::vector<Block>& blocks, Process& process) {
  process.scan_note.clear();
  if (blocks.empty()) return RecordVerdicts(blocks, {}, process);
  LinuxProcess target(request, *threads_, blocks);
  const PassOptions options = {.word_size = request.word_size,
                               .explain = request.explain,
                               .uses_spare_bytes = request.uses_spare_bytes,
                               .progress = request.progress};
  absl::StatusOr<Judgement> judgement =
      (request.exiting ? JudgeStopped : JudgeRunning)(target, absl::MakeSpan(blocks), options);
  if (!judgement.ok()) {
    const absl::Status& why = judgement.status();
    process.scanned = false;
    process.scan_note = std::string(why.message());
    // It is no failure that the process ends meanwhile, which any reading of /proc may meet first.
    process.scan_failed = !absl::IsAborted(why) && !absl::IsCancelled(why) &&
                          !absl::IsNotFound(why) && ProcessDir(request.thread).ReadLink("exe").ok();
    return;
  }
  if (target.lacks_registers()) {
    judgement->owned.clear();
    for (Block& block : blocks) {
      if (block.verdict == Verdict::kReachable) continue;
      block.verdict = Verdict::kPossiblyLost;
      process.scan_note = "this kernel hides the threads' registers, so no loss can be proved";
    }
  }
  RecordVerdicts(blocks, *std::move(judgement), process);
  const std::vector<std::string> doubts = target.Doubts();
  if (doubts.empty()) return;
  if (MarkLossesUncertain(process) || target.swap_changed()) {
    absl::StrAppend(&process.scan_note, process.scan_note.empty() ? "" : "; ",
                    absl::StrJoin(doubts, ", and "), ", so losses are uncertain");
  }
}

}  // namespace mlbpf
