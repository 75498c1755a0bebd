// Finds the block that an address points into, in at most four bytes a block.
//
// A lookup has steps that are each a likely cache miss, so that a caller can overlap those of many.
// Most pointers are to a block's start, and need no look at the blocks themselves:
//
//   const BlockIndex::Place place = index.PlaceOf(address);
//   if (place.bucket == nullptr) return;
//   BlockNumber block = BlockIndex::StartingAt(place);
//   if (block == kNoBlock) block = index.Find(place.bucket, address);
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "base/address_range.h"
#include "model/block.h"

namespace mlbpf {

using BlockNumber = uint32_t;  // A position among the blocks that are being judged.
inline constexpr BlockNumber kNoBlock = UINT32_MAX;

inline void FetchAhead(const void* address) {
  __builtin_prefetch(address);
  // GCC takes a function that only prefetches for one without effects, and drops its calls.
  asm volatile("");
}

class BlockIndex {
 public:
  // A stretch of addresses, cut into 32 equal steps.
  struct Bucket {
    BlockNumber before = 0;  // How many blocks start before it.
    uint32_t starts = 0;     // The steps at which one starts. 0 if any starts between steps.
  };
  struct Place {
    const Bucket* bucket = nullptr;  // Null if no block is near.
    uint32_t step = 0;               // The bit of the step that the address is exactly at, or 0.
  };

  // `blocks` are sorted by address, and outlive the index.
  explicit BlockIndex(absl::Span<const Block> blocks);

  // From the first block's start to the last one's end.
  AddressRange span() const { return span_; }

  Place PlaceOf(uint64_t address) const {
    const auto after = std::ranges::upper_bound(clusters_, address, {}, &Cluster::start);
    if (after == clusters_.begin() || address >= after[-1].end) return {};
    const Cluster& cluster = after[-1];
    const uint64_t offset = address - cluster.start;
    const uint64_t step = offset >> cluster.shift;
    return {&buckets_[cluster.first_bucket + step / kSteps],
            static_cast<uint32_t>(step << cluster.shift == offset) << step % kSteps};
  }

  // kNoBlock means only that Find must tell.
  static BlockNumber StartingAt(Place place) {
    const Bucket bucket = *place.bucket;
    if ((bucket.starts & place.step) == 0) return kNoBlock;
    return bucket.before + std::popcount(bucket.starts & (place.step - 1));
  }

  void Prefetch(const Bucket* bucket) const {
    FetchAhead(&blocks_[First(bucket)]);
    FetchAhead(&blocks_[(First(bucket) + bucket[1].before) / 2]);
  }

  // An empty block is found by its own address.
  BlockNumber Find(const Bucket* bucket, uint64_t address) const {
    BlockNumber found = First(bucket);
    for (uint32_t count = bucket[1].before - found; count > 1;) {
      const uint32_t half = count / 2;
      found += blocks_[found + half].address <= address ? half : 0;
      count -= half;
    }
    return address < End(blocks_[found]) ? found : kNoBlock;
  }
  // All steps at once.
  BlockNumber At(uint64_t address) const {
    const Place place = PlaceOf(address);
    return place.bucket == nullptr ? kNoBlock : Find(place.bucket, address);
  }

 private:
  static constexpr uint64_t kSteps = 32;

  // Blocks with no wide gap between them, cut into steps of 2^shift bytes.
  struct Cluster {
    uint64_t start = 0;
    uint64_t end = 0;
    size_t first_bucket = 0;
    int shift = 0;
  };

  static uint64_t End(const Block& block) {
    return block.address + std::max<uint64_t>(block.size, 1);
  }
  // The first block that may reach into the bucket.
  static BlockNumber First(const Bucket* bucket) { return bucket->before - (bucket->before != 0); }
  void AddCluster(BlockNumber first, BlockNumber last);

  absl::Span<const Block> blocks_;
  AddressRange span_;
  std::vector<Cluster> clusters_;
  std::vector<Bucket> buckets_;  // Each cluster's are followed by one that only counts.
};

}  // namespace mlbpf
