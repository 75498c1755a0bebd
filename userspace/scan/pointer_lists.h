// The pointers from each block to others, in four bytes a block and four for each further pointer.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/huge_pages.h"
#include "scan/block_index.h"

namespace mlbpf {

// Where in its target a pointer lands. Only kStart always counts in full.
enum class PointerKind : uint8_t {
  kStart,
  kSecondWord,  // Behind the cookie, if the block is an array from new[].
  kLaterWord,   // A base class, if the block is an object with several.
  kUnaligned,   // Between words, or with a tag.
};

inline PointerKind KindOfPointer(uint64_t offset, uint64_t word_size) {
  if (offset == 0) return PointerKind::kStart;
  if (offset == word_size) return PointerKind::kSecondWord;
  return (offset & (word_size - 1)) == 0 ? PointerKind::kLaterWord : PointerKind::kUnaligned;
}

// The bits of a pointer below any tag.
inline constexpr uint64_t kUntagged = (uint64_t{1} << 48) - 1;

class PointerLists {
 public:
  static constexpr size_t kMaxBlocks = size_t{1} << 29;

  // With `numbers_all`, every pointer has a position, which counts up from 0. Resize may add
  // `room`.
  PointerLists(size_t blocks, bool numbers_all, size_t room = 0) : numbers_all_(numbers_all) {
    ReserveHuge(heads_, blocks + room);
    heads_.resize(blocks);
  }

  // Calls come in ascending order of `from`.
  void Add(BlockNumber from, BlockNumber to, PointerKind kind) {
    const uint32_t edge = to << kTargetShift | static_cast<uint32_t>(kind) << 1 | kLast;
    uint32_t& head = heads_[from];
    if (head == 0 && !numbers_all_) {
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
  }

  void Resize(size_t blocks) { heads_.resize(blocks); }
  // Lets Add go on with a block that it has left, by moving that block's list to the end.
  void Reopen(BlockNumber from) {
    std::vector<std::pair<BlockNumber, PointerKind>> pointers;
    ForEach(from,
            [&](BlockNumber to, PointerKind kind, size_t) { pointers.emplace_back(to, kind); });
    heads_[from] = 0;
    for (const auto& [to, kind] : pointers) Add(from, to, kind);
  }

  bool HasAny(BlockNumber from) const { return heads_[from] != 0; }
  // Calls `visit(to, kind, position)`.
  template <typename Visit>
  void ForEach(BlockNumber from, Visit visit) const {
    const auto follow = [&](uint32_t edge, size_t position) {
      visit(edge >> kTargetShift, static_cast<PointerKind>(edge >> 1 & 3), position);
      return (edge & kLast) == 0;
    };
    const uint32_t head = heads_[from];
    if (head & kLast) {
      follow(head, 0);
    } else if (head != 0) {
      size_t position = (head >> 1) - 1;
      while (follow(lists_[position], position)) ++position;
    }
  }

  // The second needs what the first fetches.
  void PrefetchHead(BlockNumber from) const { FetchAhead(&heads_[from]); }
  void PrefetchList(BlockNumber from) const {
    const uint32_t head = heads_[from];
    if (head != 0 && !(head & kLast)) FetchAhead(&lists_[(head >> 1) - 1]);
  }

  size_t listed() const { return lists_.size(); }
  // Some pointers did not fit.
  bool overflowed() const { return lists_.size() >= kMaxListed; }

 private:
  static constexpr uint32_t kLast = 1;
  static constexpr int kTargetShift = 3;
  static constexpr size_t kMaxListed = (size_t{1} << 31) - 2;

  bool numbers_all_;
  // An edge is target << 3 | kind << 1 | is_last. A head is 0, a block's only edge, or
  // (1 + position in lists_) << 1.
  std::vector<uint32_t> heads_;
  SegmentedArray<uint32_t> lists_;
};

}  // namespace mlbpf
