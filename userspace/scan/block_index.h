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
#include "base/huge_pages.h"
#include "model/block.h"

namespace mlbpf {

using BlockNumber = uint32_t;  // A position among the blocks that are being judged.
inline constexpr BlockNumber kNoBlock = UINT32_MAX;

inline void FetchAhead(const void* address) {
  __builtin_prefetch(address);
  // GCC takes a function that only prefetches for one without effects, and drops its calls.
  asm volatile("");
}

// `Blocks` is a view of an array, whose elements give an address and a size.
template <typename Blocks>
class BasicBlockIndex {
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
  explicit BasicBlockIndex(Blocks blocks);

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
    FetchAhead(blocks_.data() + First(bucket));
    FetchAhead(blocks_.data() + (First(bucket) + bucket[1].before) / 2);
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
  static constexpr uint64_t kWideGap = 128 << 20;
  static constexpr uint64_t kBlocksPerBucket = 2;
  // Allocators align all but their smallest blocks to 16 bytes.
  static constexpr int kAlignmentShift = 4;

  // Blocks with no wide gap between them, cut into steps of 2^shift bytes.
  struct Cluster {
    uint64_t start = 0;
    uint64_t end = 0;
    size_t first_bucket = 0;
    int shift = 0;
  };

  static uint64_t End(const auto& block) {
    return block.address + std::max<uint64_t>(block.size, 1);
  }
  // The first block that may reach into the bucket.
  static BlockNumber First(const Bucket* bucket) { return bucket->before - (bucket->before != 0); }
  void AddCluster(BlockNumber first, BlockNumber last);

  Blocks blocks_;
  AddressRange span_;
  std::vector<Cluster> clusters_;
  std::vector<Bucket> buckets_;  // Each cluster's are followed by one that only counts.
};

template <typename Blocks>
BasicBlockIndex<Blocks>::BasicBlockIndex(Blocks blocks) : blocks_(blocks) {
  if (blocks.size() == 0) return;
  span_ = {blocks[0].address, End(blocks[blocks.size() - 1])};
  ReserveHuge(buckets_, blocks.size() / kBlocksPerBucket + 1024);
  BlockNumber first = 0;
  for (BlockNumber last = 0; last < blocks.size(); ++last) {
    if (last + 1 == blocks.size() || blocks[last + 1].address > End(blocks[last]) + kWideGap) {
      AddCluster(first, last);
      first = last + 1;
    }
  }
}

template <typename Blocks>
void BasicBlockIndex<Blocks>::AddCluster(BlockNumber first, BlockNumber last) {
  const uint64_t start = blocks_[first].address;
  const uint64_t end = End(blocks_[last]);
  const int shift =
      std::max<int>(std::bit_width((end - start) * kBlocksPerBucket / (last - first + 1) / kSteps),
                    kAlignmentShift);
  clusters_.push_back({start, end, buckets_.size(), shift});
  BlockNumber block = first;
  for (uint64_t address = start; address < end; address += kSteps << shift) {
    Bucket& bucket = buckets_.emplace_back(Bucket{block});
    bool on_steps = true;
    for (; block <= last && blocks_[block].address - address < kSteps << shift; ++block) {
      const uint64_t offset = blocks_[block].address - address;
      const uint32_t step = uint32_t{1} << (offset >> shift);
      on_steps &= offset >> shift << shift == offset && (bucket.starts & step) == 0;
      bucket.starts |= step;
    }
    if (!on_steps) bucket.starts = 0;
  }
  buckets_.push_back({last + 1});
}

using BlockIndex = BasicBlockIndex<absl::Span<const Block>>;

}  // namespace mlbpf
