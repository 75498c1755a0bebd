#include "scan/leak_scan.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "analysis/summary.h"
#include "model/site.h"
#include "scan/reachability.h"
#include "scan/scanned_process.h"

namespace mlbpf {
namespace {

bool LosesBlocks(const Site& site) { return LostAt(site).blocks > 0; }

void AddNote(const std::string& note, Process& process) {
  absl::StrAppend(&process.scan_note, process.scan_note.empty() ? "" : "; ", note);
}

void NoteFailure(const Target& target, const absl::Status& why, Process& process) {
  process.scanned = false;
  process.scan_note = std::string(why.message());
  // It is no failure that the process ends meanwhile, which any reading of /proc may meet first.
  process.scan_failed = !absl::IsAborted(why) && !absl::IsCancelled(why) &&
                        !absl::IsNotFound(why) && target.IsAlive();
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

void NoteDoubts(const ScanRequest& request, ScannedProcess& scanned, Process& process) {
  const bool has_losses = std::ranges::any_of(process.sites, LosesBlocks);
  const std::vector<std::string> doubts = scanned.Doubts();
  if (doubts.empty()) {
    DoubtOffsets(request, process);
  } else if (has_losses || scanned.swap_changed()) {
    for (Site& site : process.sites) site.uncertain |= LosesBlocks(site);
    AddNote(absl::StrJoin(doubts, ", and ") + ", so losses are uncertain", process);
  }
  if (has_losses && !scanned.written_file().empty()) {
    process.coverage_reason = "any pages of " + scanned.written_file() +
                              " that are not in memory are taken to hold no pointer";
  }
}

}  // namespace

std::vector<ThreadStack> ScanForLeaks(Target& target, const ScanRequest& request,
                                      std::vector<Block>& blocks, Process& process) {
  process.scan_note.clear();
  // Without blocks, a pass would only measure the memory. The kernel's stats do for a process
  // that is running, and cost it less.
  if (blocks.empty()) RecordVerdicts(blocks, {}, process);
  if (blocks.empty() && !request.exiting) return {};
  ScannedProcess scanned(target, request, blocks);
  const PassOptions options = {.word_size = request.word_size,
                               .explain = request.explain,
                               .uses_spare_bytes = request.uses_spare_bytes,
                               .find_records = request.find_records,
                               .held_by = request.held_by,
                               .progress = request.progress};
  absl::StatusOr<ScanVerdicts> verdicts =
      (request.exiting ? JudgeStopped : JudgeRunning)(scanned, absl::MakeSpan(blocks), options);
  if (!verdicts.ok()) {
    if (!blocks.empty()) NoteFailure(target, verdicts.status(), process);
    return {};
  }
  if (scanned.lacks_registers()) {
    verdicts->owned.clear();
    for (Block& block : blocks) {
      if (block.verdict == Verdict::kReachable) continue;
      block.verdict = Verdict::kPossiblyLost;
      process.scan_note = "this kernel hides the threads' registers, so no loss can be proved";
    }
  }
  process.untraced = verdicts->untraced;
  RecordVerdicts(blocks, *std::move(verdicts), process);
  NoteDoubts(request, scanned, process);
  process.untraced->swap_bytes = static_cast<int64_t>(scanned.unread().swapped_bytes);
  return scanned.unjoined_threads();
}

}  // namespace mlbpf
