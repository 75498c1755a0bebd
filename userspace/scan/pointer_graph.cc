#include "scan/pointer_graph.h"

#include <utility>

#include "base/huge_pages.h"

namespace mlbpf {
namespace {

constexpr uint32_t kLast = 1;
constexpr int kTargetShift = 3;

}  // namespace

PointerGraph::PointerGraph(size_t blocks, bool keep_steps)
    : keep_steps_(keep_steps), steps_(keep_steps ? blocks : 0) {
  ReserveHuge(marks_, blocks);
  marks_.resize(blocks, 1 << (kAcceptShift + static_cast<int>(PointerKind::kStart)));
  ReserveHuge(heads_, blocks);
  heads_.resize(blocks);
}

void PointerGraph::Store(BlockNumber from, uint64_t offset, BlockNumber to,
                         PointerKind pointer_kind) {
  const uint32_t edge = to << kTargetShift | static_cast<uint32_t>(pointer_kind) << 1 | kLast;
  uint32_t& head = heads_[from];
  if (head == 0 && !keep_steps_) {
    head = edge;
    return;
  }
  if (overflowed()) return;
  if (head == 0 || (head & kLast)) {
    const uint32_t only = std::exchange(head, (lists_.size() + 1) << 1);
    if (only != 0) lists_.push_back(only & ~kLast);
  } else {
    lists_.back() &= ~kLast;
  }
  lists_.push_back(edge);
  if (keep_steps_) offsets_.push_back(offset);
}

template <typename Visit>
void PointerGraph::ForEachPointer(BlockNumber from, Visit visit) const {
  const auto follow = [&](uint32_t edge, uint64_t offset) {
    visit(edge >> kTargetShift, static_cast<PointerKind>(edge >> 1 & 3), offset);
    return (edge & kLast) == 0;
  };
  const uint32_t head = heads_[from];
  if (head & kLast) {
    follow(head, 0);
  } else if (head != 0) {
    size_t position = (head >> 1) - 1;
    while (follow(lists_[position], keep_steps_ ? offsets_[position] : 0)) ++position;
  }
}

// The blocks further down the queue are fetched in three stages, so that cache misses overlap.
void PointerGraph::Spread() {
  constexpr size_t kStage = 12;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    if (waiting_.size() > 3 * kStage) {
      FetchAhead(&heads_[waiting_[3 * kStage]]);
      const uint32_t head = heads_[waiting_[2 * kStage]];
      if (!(head & kLast)) FetchAhead(&lists_[(head >> 1) - 1]);
      ForEachPointer(waiting_[kStage],
                     [&](BlockNumber to, PointerKind, uint64_t) { Prefetch(to); });
    }
    const BlockNumber from = waiting_.front();
    ForEachPointer(from, [&](BlockNumber to, PointerKind pointer_kind, uint64_t offset) {
      Prefetch(to);
      Hit(to, pointer_kind, {from, offset});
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

// Follows pointers of any aim from `start`, through each block for which `enter` says yes.
template <typename Enter>
void PointerGraph::Flood(BlockNumber start, std::vector<BlockNumber>& stack, Enter enter) const {
  for (stack.push_back(start); !stack.empty();) {
    const BlockNumber from = stack.back();
    stack.pop_back();
    ForEachPointer(from, [&](BlockNumber to, PointerKind, uint64_t) {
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
