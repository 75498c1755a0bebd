#include "analysis/replaced_blocks.h"

#include <algorithm>

namespace mlbpf {

std::vector<Block> TakeOutReplaced(std::vector<Block>& blocks) {
  std::vector<Block> replaced;
  size_t kept = 0;
  for (const Block& block : blocks) {
    const auto overlaps = [&] {
      return kept > 0 && block.address - blocks[kept - 1].address <
                             std::max<uint64_t>(blocks[kept - 1].size, 1);
    };
    while (overlaps() && blocks[kept - 1].born_ns < block.born_ns) {
      replaced.push_back(blocks[--kept]);
    }
    if (overlaps()) {
      replaced.push_back(block);
    } else {
      blocks[kept++] = block;
    }
  }
  blocks.resize(kept);
  return replaced;
}

}  // namespace mlbpf
