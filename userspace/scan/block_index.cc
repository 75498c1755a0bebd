#include "scan/block_index.h"

#include "base/huge_pages.h"

namespace mlbpf {
namespace {

constexpr uint64_t kWideGap = 128 << 20;
constexpr uint64_t kBlocksPerBucket = 2;
// Allocators align all but their smallest blocks to 16 bytes.
constexpr int kAlignmentShift = 4;

}  // namespace

BlockIndex::BlockIndex(absl::Span<const Block> blocks) : blocks_(blocks) {
  if (blocks.empty()) return;
  span_ = {blocks.front().address, End(blocks.back())};
  ReserveHuge(buckets_, blocks.size() / kBlocksPerBucket + 1024);
  BlockNumber first = 0;
  for (BlockNumber last = 0; last < blocks.size(); ++last) {
    if (last + 1 == blocks.size() || blocks[last + 1].address > End(blocks[last]) + kWideGap) {
      AddCluster(first, last);
      first = last + 1;
    }
  }
}

void BlockIndex::AddCluster(BlockNumber first, BlockNumber last) {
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

}  // namespace mlbpf
