// Which blocks point to which, and the verdicts that follow.
//
// Reachability spreads while pointers are still being added, so a pointer from or to a block that
// is already known to be reachable is never stored. A block costs five bytes, which include its
// first stored pointer.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "scan/block_index.h"
#include "scan/pointer_lists.h"

namespace mlbpf {

class PointerGraph {
 public:
  // How a block was first reached: from `offset` in `from`, or, if that is kNoBlock, from the root
  // that the caller numbered `offset`.
  struct Step {
    BlockNumber from = kNoBlock;
    uint64_t offset = 0;
  };

  PointerGraph(size_t blocks, bool keep_steps);

  void AddRoot(BlockNumber to, PointerKind pointer_kind, uint64_t root = 0) {
    if (Hit(to, pointer_kind, {kNoBlock, root})) Spread();
  }
  // Calls come in ascending order of `from`.
  void AddPointer(BlockNumber from, uint64_t offset, BlockNumber to, PointerKind pointer_kind) {
    if (from == to || IsReachable(to)) return;
    if (!IsReachable(from)) return Store(from, offset, to, pointer_kind);
    Hit(to, pointer_kind, {from, offset});
  }
  // Follows the stored pointers of the blocks that AddPointer has made reachable. It must come
  // before a verdict is asked for, and is the faster the more there is to do.
  void Spread();
  // The block's contents show that such a pointer is as good as one to its start. With kept steps,
  // this comes before all roots.
  void Accept(BlockNumber block, PointerKind pointer_kind);

  bool IsReachable(BlockNumber block) const {
    return (marks_[block] & marks_[block] >> kAcceptShift) != 0;
  }
  // Ahead of AddPointer, or of AddRoot if `from` is kNoBlock.
  void Prefetch(BlockNumber to, BlockNumber from = kNoBlock) const {
    FetchAhead(&marks_[to]);
    if (from == kNoBlock || IsReachable(from)) pointers_.PrefetchHead(to);
  }
  // Some pointers did not fit, so the verdicts would be wrong.
  bool overflowed() const { return pointers_.overflowed(); }

  // Sets every verdict. `owns` hears of each indirectly lost block once, with the definitely lost
  // one that it hangs from.
  void Judge(absl::Span<Block> blocks,
             absl::FunctionRef<void(BlockNumber owner, BlockNumber owned)> owns) const;

  // With kept steps: the reachable blocks, each after the one that it was reached from.
  const std::vector<BlockNumber>& reached() const { return reached_; }
  const Step& step(BlockNumber block) const { return steps_[block]; }

 private:
  static constexpr int kAcceptShift = 4;

  // True if that made the block reachable, in which case it waits for Spread.
  bool Hit(BlockNumber block, PointerKind pointer_kind, const Step& step) {
    if (IsReachable(block)) return false;
    marks_[block] |= 1 << static_cast<int>(pointer_kind);
    if (!IsReachable(block)) return false;
    if (keep_steps_) {
      steps_[block] = step;
      reached_.push_back(block);
    }
    if (!pointers_.HasAny(block)) return false;
    waiting_.push_back(block);
    return true;
  }
  void Store(BlockNumber from, uint64_t offset, BlockNumber to, PointerKind pointer_kind) {
    pointers_.Add(from, to, pointer_kind);
    if (keep_steps_) offsets_.push_back(offset);
  }
  template <typename Enter>
  void Flood(BlockNumber start, std::vector<BlockNumber>& stack, Enter enter) const;

  // Low half: a bit for each PointerKind that roots and reachable blocks take at it. High half: the
  // kinds that it accepts.
  std::vector<uint8_t> marks_;
  PointerLists pointers_;
  std::deque<BlockNumber> waiting_;

  bool keep_steps_;
  std::deque<uint64_t> offsets_;  // By the positions of pointers_.
  std::vector<Step> steps_;
  std::vector<BlockNumber> reached_;
};

}  // namespace mlbpf
