#include "scan/suspects.h"

#include "absl/strings/str_cat.h"
#include "scan/pointer_lists.h"

namespace mlbpf {

void JudgeGraph(const PointerGraph& graph, absl::Span<Block> blocks, ScanVerdicts& verdicts) {
  verdicts.owned.clear();
  graph.Judge(blocks, [&](BlockNumber owner, BlockNumber owned) {
    verdicts.owned[{blocks[owner].site, blocks[owned].site}] +=
        {1, static_cast<int64_t>(blocks[owned].size)};
  });
}

absl::Status Suspects::NoAgreement() {
  return absl::UnavailableError(absl::StrCat("pointers moved so much that ", kMaxRounds,
                                             " passes did not agree on what is lost"));
}

absl::Status Suspects::Round(ScanTarget& target, const PassOptions& options,
                             ScanVerdicts& verdicts) {
  DropCleared();
  ASSIGN_OR_RETURN(const PassView view, target.Look());
  graph_.reset();
  ASSIGN_OR_RETURN(Pass pass, ReadPointers(*view.memory, view.roots, blocks_, options));
  graph_ = std::move(pass.graph);
  for (BlockNumber block = 0; block < blocks_.size(); ++block) {
    // Nobody can write to a lost block.
    if (!digests_.empty() && digests_[block] != pass.digests[block]) {
      graph_->AddRoot(block, PointerKind::kStart);
    } else if (blocks_[block].verdict == Verdict::kPossiblyLost) {
      graph_->AddRoot(block, PointerKind::kUnaligned);
    }
  }
  digests_ = std::move(pass.digests);
  JudgeGraph(*graph_, absl::MakeSpan(blocks_), verdicts);
  return absl::OkStatus();
}

void Suspects::ClearFreed(absl::FunctionRef<bool(BlockNumber)> was_freed, ScanVerdicts& verdicts) {
  for (BlockNumber block = 0; block < blocks_.size(); ++block) {
    if (was_freed(block)) graph_->AddRoot(block, PointerKind::kStart);
  }
  JudgeGraph(*graph_, absl::MakeSpan(blocks_), verdicts);
}

void Suspects::DropCleared() {
  const auto is_cleared = [](const Block& block) { return block.verdict == Verdict::kReachable; };
  size_t kept = 0;
  for (size_t block = 0; block < digests_.size(); ++block) {
    if (!is_cleared(blocks_[block])) digests_[kept++] = digests_[block];
  }
  digests_.resize(kept);
  std::erase_if(blocks_, is_cleared);
}

}  // namespace mlbpf
