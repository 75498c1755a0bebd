// Finds the block that an address points into, in about two bytes a block.
//
// A lookup has three steps, each a likely cache miss, so that a caller can overlap those of many:
//
//   const uint32_t* bucket = index.BucketOf(address);
//   if (bucket != nullptr) index.Prefetch(bucket);
//   if (bucket != nullptr) block = index.Find(bucket, address);
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "base/address_range.h"
#include "model/block.h"

namespace mlbpf {

using BlockNumber = uint32_t;  // A position among the blocks that are being judged.
inline constexpr BlockNumber kNoBlock = UINT32_MAX;

class BlockIndex {
 public:
  // `blocks` are sorted by address, and outlive the index.
  explicit BlockIndex(absl::Span<const Block> blocks);

  // From the first block's start to the last one's end.
  AddressRange span() const { return span_; }

  // Null if no block is near.
  const uint32_t* BucketOf(uint64_t address) const {
    const auto after = std::ranges::upper_bound(clusters_, address, {}, &Cluster::start);
    if (after == clusters_.begin() || address >= after[-1].end) return nullptr;
    const Cluster& cluster = after[-1];
    return &buckets_[cluster.first_bucket + ((address - cluster.start) >> cluster.shift)];
  }

  void Prefetch(const uint32_t* bucket) const {
    __builtin_prefetch(&blocks_[bucket[0]]);
    __builtin_prefetch(&blocks_[(bucket[0] + bucket[1]) / 2]);
    __builtin_prefetch(&blocks_[bucket[1]]);
  }

  // An empty block is found by its own address.
  BlockNumber Find(const uint32_t* bucket, uint64_t address) const {
    BlockNumber found = bucket[0];
    for (uint32_t count = bucket[1] - bucket[0] + 1; count > 1;) {
      const uint32_t half = count / 2;
      found += blocks_[found + half].address <= address ? half : 0;
      count -= half;
    }
    return address < End(blocks_[found]) ? found : kNoBlock;
  }

 private:
  // Blocks with no wide gap between them, cut into buckets of 2^shift bytes.
  struct Cluster {
    uint64_t start = 0;
    uint64_t end = 0;
    size_t first_bucket = 0;
    int shift = 0;
  };

  static uint64_t End(const Block& block) {
    return block.address + std::max<uint64_t>(block.size, 1);
  }
  void AddCluster(BlockNumber first, BlockNumber last);

  absl::Span<const Block> blocks_;
  AddressRange span_;
  std::vector<Cluster> clusters_;
  std::vector<BlockNumber> buckets_;  // The last block that starts at or before each bucket.
};

}  // namespace mlbpf
