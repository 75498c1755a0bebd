// The blocks that a walk has listed, in eight bytes each: an address, and the number of a kind.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/address_range.h"
#include "base/huge_pages.h"
#include "scan/block_index.h"
#include "scan/pointer_lists.h"

namespace mlbpf {

enum class Shape : uint8_t {
  kNone,
  kObject,   // It starts with the vtable pointer of its type.
  kObjects,  // It is an array of those.
  kText,
  kPointers,
  kListNode,
  kTreeNode,
  kHashNode,
  kMapNode,  // Of libstdc++'s red-black trees.
};

inline bool IsNode(Shape shape) { return shape >= Shape::kListNode; }

// What blocks have in common.
struct BlockKind {
  uint64_t size = 0;
  Shape shape = Shape::kNone;
  uint32_t type = 0;  // From a TypeFinder. In any other shape, that of an object further in.

  bool operator==(const BlockKind&) const = default;
  template <typename H>
  friend H AbslHashValue(H hash, const BlockKind& kind) {
    return H::combine(std::move(hash), kind.size, kind.shape, kind.type);
  }
};

class BlockTable {
 public:
  struct Extent {
    uint64_t address = 0;
    uint64_t size = 0;
  };
  // For a BasicBlockIndex.
  struct View {
    const BlockTable* table = nullptr;
    size_t count = 0;  // The table's first blocks, which are ascending.
    size_t size() const { return count; }
    const uint64_t* data() const { return table->entries_.data(); }
    Extent operator[](size_t block) const { return (*table)[block]; }
  };

  // One that does not fit is left out, which makes it a root.
  bool Add(AddressRange block) {
    const std::optional<uint32_t> kind = NumberOf({block.size()});
    if (!kind || block.start % 8 != 0 || block.start > kUntagged) return false;
    if (entries_.size() == entries_.capacity()) Grow();
    entries_.push_back(block.start << kAddressShift | *kind);
    return true;
  }
  // The size must stay.
  void SetKind(BlockNumber block, const BlockKind& kind) {
    entries_[block] = (entries_[block] & ~kKindBits) | NumberOf(kind).value_or(KindNumber(block));
  }

  size_t size() const { return entries_.size(); }
  Extent operator[](size_t block) const {
    return {(entries_[block] & ~kKindBits) >> kAddressShift, KindOf(block).size};
  }
  // The block that holds the address, among those from `first` up to `end`, which are ascending.
  BlockNumber Find(uint64_t address, size_t first, size_t end) const {
    size_t low = first;
    while (low < end) {
      const size_t middle = (low + end) / 2;
      (*this)[middle].address <= address ? low = middle + 1 : end = middle;
    }
    return low > first && address - (*this)[low - 1].address < (*this)[low - 1].size ? low - 1
                                                                                     : kNoBlock;
  }
  uint32_t KindNumber(size_t block) const { return entries_[block] & kKindBits; }
  const BlockKind& KindOf(size_t block) const { return kinds_[KindNumber(block)]; }
  const std::vector<BlockKind>& kinds() const { return kinds_; }
  void Prefetch(BlockNumber block) const { FetchAhead(&entries_[block]); }

 private:
  static constexpr size_t kRecentKinds = 1024;
  static constexpr int kAddressShift = 16;
  // An address leaves its lowest three bits too.
  static constexpr uint64_t kKindBits = (uint64_t{8} << kAddressShift) - 1;

  // Room that stays untouched costs nothing.
  void Grow() {
    std::vector<uint64_t> larger;
    ReserveHuge(larger, 4 * entries_.size() + 1024);
    larger.assign(entries_.begin(), entries_.end());
    entries_ = std::move(larger);
  }

  std::optional<uint32_t> NumberOf(const BlockKind& kind) {
    uint32_t& recent = recent_[(kind.size / 8 + uint64_t{kind.type} * 31 +
                                static_cast<uint64_t>(kind.shape) * 127) %
                               kRecentKinds];
    if (recent < kinds_.size() && kinds_[recent] == kind) return recent;
    if (kinds_.size() > kKindBits && !numbers_.contains(kind)) return std::nullopt;
    const auto [entry, is_new] = numbers_.try_emplace(kind, kinds_.size());
    if (is_new) kinds_.push_back(kind);
    return recent = entry->second;
  }

  std::vector<uint64_t> entries_;
  std::vector<BlockKind> kinds_;
  absl::flat_hash_map<BlockKind, uint32_t> numbers_;
  std::array<uint32_t, kRecentKinds> recent_ = {};
};

}  // namespace mlbpf
