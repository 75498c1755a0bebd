#include "scan/pointer_graph.h"

#include "base/huge_pages.h"

namespace mlbpf {

PointerGraph::PointerGraph(size_t blocks, bool keep_steps)
    : pointers_(blocks, /*numbers_all=*/keep_steps),
      keep_steps_(keep_steps),
      steps_(keep_steps ? blocks : 0) {
  ReserveHuge(marks_, blocks);
  marks_.resize(blocks, 1 << (kAcceptShift + static_cast<int>(PointerKind::kStart)));
}

// The blocks further down the queue are fetched in three stages, so that cache misses overlap.
void PointerGraph::Spread() {
  constexpr size_t kStage = 12;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    if (waiting_.size() > 3 * kStage) {
      pointers_.PrefetchHead(waiting_[3 * kStage]);
      pointers_.PrefetchList(waiting_[2 * kStage]);
      pointers_.ForEach(waiting_[kStage],
                        [&](BlockNumber to, PointerKind, uint64_t) { Prefetch(to); });
    }
    const BlockNumber from = waiting_.front();
    pointers_.ForEach(from, [&](BlockNumber to, PointerKind pointer_kind, size_t position) {
      Prefetch(to);
      Hit(to, pointer_kind, {from, keep_steps_ ? offsets_[position] : 0});
    });
  }
}

void PointerGraph::Accept(BlockNumber block, PointerKind pointer_kind) {
  if (IsReachable(block)) return;
  marks_[block] |= 1 << (kAcceptShift + static_cast<int>(pointer_kind));
  if (!IsReachable(block)) return;
  waiting_.push_back(block);
  Spread();
}

// Follows pointers of any kind from `start`, through each block for which `enter` says yes.
template <typename Enter>
void PointerGraph::Flood(BlockNumber start, std::vector<BlockNumber>& stack, Enter enter) const {
  for (stack.push_back(start); !stack.empty();) {
    const BlockNumber from = stack.back();
    stack.pop_back();
    pointers_.ForEach(from, [&](BlockNumber to, PointerKind, uint64_t) {
      if (enter(to)) stack.push_back(to);
    });
  }
}

void PointerGraph::Judge(absl::Span<Block> blocks,
                         absl::FunctionRef<void(BlockNumber, BlockNumber)> owns) const {
  const auto change = [&](BlockNumber block, Verdict from, Verdict to) {
    if (blocks[block].verdict != from) return false;
    blocks[block].verdict = to;
    return true;
  };
  for (BlockNumber block = 0; block < blocks.size(); ++block) {
    blocks[block].verdict = IsReachable(block) ? Verdict::kReachable : Verdict::kUnjudged;
  }

  std::vector<BlockNumber> stack;
  const auto doubt = [&](BlockNumber block) {
    return change(block, Verdict::kUnjudged, Verdict::kPossiblyLost);
  };
  for (BlockNumber block = 0; block < blocks.size(); ++block) {
    const bool is_hit = (marks_[block] & ((1 << kAcceptShift) - 1)) != 0;
    if (is_hit && !IsReachable(block) && doubt(block)) Flood(block, stack, doubt);
  }

  // The rest is lost. A search can lead to the start of an earlier one but never of a later one, so
  // going back over the starts finds one head for each group that nothing else points into.
  std::vector<bool> seen(blocks.size());
  std::vector<bool> is_start(blocks.size());
  const auto see = [&](BlockNumber block) {
    if (IsReachable(block) || seen[block] || blocks[block].verdict != Verdict::kUnjudged) {
      return false;
    }
    seen[block] = true;
    return true;
  };
  for (BlockNumber block = 0; block < blocks.size(); ++block) {
    if (!see(block)) continue;
    is_start[block] = true;
    Flood(block, stack, see);
  }
  for (BlockNumber head = blocks.size(); head-- > 0;) {
    if (!is_start[head] || !change(head, Verdict::kUnjudged, Verdict::kDefinitelyLost)) continue;
    Flood(head, stack, [&](BlockNumber block) {
      if (!change(block, Verdict::kUnjudged, Verdict::kIndirectlyLost)) return false;
      owns(head, block);
      return true;
    });
  }
}

}  // namespace mlbpf
