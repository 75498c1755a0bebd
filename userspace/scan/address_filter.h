// Rules out most words that point to none of a few blocks, with one look into a table that fits the
// cache.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "model/block.h"
#include "target/platform.h"

namespace mlbpf {

class AddressFilter {
 public:
  explicit AddressFilter(absl::Span<const Block> blocks) {
    uint64_t granules = 0;
    for (const Block& block : blocks) granules += (block.size >> kShift) + 2;
    if (granules > kMostGranules) return;
    bits_.assign(std::min(std::bit_ceil(granules + 1) * 2, kMostWords), 0);
    mask_ = bits_.size() - 1;
    for (const Block& block : blocks) {
      for (uint64_t granule = block.address >> kShift;
           granule <= (block.address + block.size) >> kShift; ++granule) {
        bits_[granule / 64 & mask_] |= uint64_t{1} << granule % 64;
      }
    }
  }

  // It is true of every address in a block or at its end, with any tag.
  bool MayHold(uint64_t address) const {
    return (bits_[address >> kShift >> 6 & mask_] >> (address >> kShift) % 64 & 1) != 0;
  }

  // The offset of the first such word from `offset` on, or else at least `size`.
  template <typename Word>
  uint64_t NextHeld(const uint8_t* bytes, uint64_t offset, uint64_t size) const {
    while (offset < size && !MayHold(LoadWord(bytes + offset, sizeof(Word))))
      offset += sizeof(Word);
    return offset;
  }

 private:
  static constexpr int kShift = 8;
  static constexpr uint64_t kMostWords = 1 << 16;
  // With more, it would let nearly everything through.
  static constexpr uint64_t kMostGranules = 16 * kMostWords;

  std::vector<uint64_t> bits_ = {UINT64_MAX};
  uint64_t mask_ = 0;
};

}  // namespace mlbpf
