#include "analysis/block_index.h"

#include <bit>

namespace mlbpf {
namespace {

constexpr uint64_t kWideGap = 128 << 20;
constexpr uint64_t kBlocksPerBucket = 2;

}  // namespace

BlockIndex::BlockIndex(absl::Span<const Block> blocks) : blocks_(blocks) {
  if (blocks.empty()) return;
  span_ = {blocks.front().address, End(blocks.back())};
  buckets_.reserve(blocks.size() / kBlocksPerBucket + 1024);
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
  const int shift = std::bit_width((end - start) * kBlocksPerBucket / (last - first + 1));
  clusters_.push_back({start, end, buckets_.size(), shift});
  BlockNumber block = first;
  for (uint64_t address = start; address < end; address += uint64_t{1} << shift) {
    while (block < last && blocks_[block + 1].address <= address) ++block;
    buckets_.push_back(block);
  }
  buckets_.push_back(last);
}

}  // namespace mlbpf
