#include "session/leak_scanner.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/reachability.h"
#include "analysis/summary.h"
#include "capture/thread_states.h"
#include "session/scanned_process.h"

namespace mlbpf {
namespace {

bool LosesBlocks(const Site& site) { return LostAt(site).blocks > 0; }

void AddNote(const std::string& note, Process& process) {
  absl::StrAppend(&process.scan_note, process.scan_note.empty() ? "" : "; ", note);
}

void NoteFailure(const ScanRequest& request, const absl::Status& why, Process& process) {
  process.scanned = false;
  process.scan_note = std::string(why.message());
  // It is no failure that the process ends meanwhile, which any reading of /proc may meet first.
  process.scan_failed = !absl::IsAborted(why) && !absl::IsCancelled(why) &&
                        !absl::IsNotFound(why) && ProcessDir(request.thread).ReadLink("exe").ok();
}

// An offset is followed only from a block that is known to be fontconfig's.
void DoubtOffsets(const ScanRequest& request, Process& process) {
  if (request.exiting && request.every_block_known && !request.hides_sites) return;
  bool has_doubts = false;
  for (size_t i = 0; i < request.held_by.size(); ++i) {
    Site& site = process.sites[i];
    if (request.held_by[i] != HeldBy::kOffset || !LosesBlocks(site)) continue;
    site.uncertain = has_doubts = true;
    for (const OwnedLoss& loss : site.owned_losses) process.site(loss.site).uncertain = true;
  }
  if (has_doubts)
    AddNote("fontconfig holds blocks by offsets, so its losses are uncertain", process);
}

void NoteDoubts(const ScanRequest& request, ScannedProcess& target, Process& process) {
  const bool has_losses = std::ranges::any_of(process.sites, LosesBlocks);
  const std::vector<std::string> doubts = target.Doubts();
  if (doubts.empty()) {
    DoubtOffsets(request, process);
  } else if (has_losses || target.swap_changed()) {
    for (Site& site : process.sites) site.uncertain |= LosesBlocks(site);
    AddNote(absl::StrJoin(doubts, ", and ") + ", so losses are uncertain", process);
  }
  if (has_losses && !target.written_file().empty()) {
    process.coverage_reason = "any pages of " + target.written_file() +
                              " that are not in memory are taken to hold no pointer";
  }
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

std::vector<ThreadStack> LeakScanner::Judge(const ScanRequest& request, std::vector<Block>& blocks,
                                            Process& process) {
  process.scan_note.clear();
  // Without blocks, a pass would only measure the memory. The kernel's figures do for a process
  // that is running, and cost it less.
  if (blocks.empty()) RecordVerdicts(blocks, {}, process);
  if (blocks.empty() && !request.exiting) return {};
  ScannedProcess target(request, *threads_, blocks);
  const PassOptions options = {.word_size = request.word_size,
                               .explain = request.explain,
                               .uses_spare_bytes = request.uses_spare_bytes,
                               .has_jemalloc = request.has_jemalloc,
                               .held_by = request.held_by,
                               .progress = request.progress};
  absl::StatusOr<Judgement> judgement =
      (request.exiting ? JudgeStopped : JudgeRunning)(target, absl::MakeSpan(blocks), options);
  if (!judgement.ok()) {
    if (!blocks.empty()) NoteFailure(request, judgement.status(), process);
    return {};
  }
  if (target.lacks_registers()) {
    judgement->owned.clear();
    for (Block& block : blocks) {
      if (block.verdict == Verdict::kReachable) continue;
      block.verdict = Verdict::kPossiblyLost;
      process.scan_note = "this kernel hides the threads' registers, so no loss can be proved";
    }
  }
  process.untraced = judgement->untraced;
  RecordVerdicts(blocks, *std::move(judgement), process);
  NoteDoubts(request, target, process);
  process.untraced->swap_bytes = static_cast<int64_t>(target.unread_swap_bytes());
  return target.unjoined_threads();
}

}  // namespace mlbpf
