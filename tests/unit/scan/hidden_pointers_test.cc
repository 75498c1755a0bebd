#include "scan/hidden_pointers.h"

#include <cstring>

#include "gtest/gtest.h"

namespace mlbpf {
namespace {

// The first block's pointer lies behind a small number, and the two together form the address of
// the second.
TEST(HiddenPointers, ThreeBytesOfAnotherPointerAreNoProofThatABlockIsReachable) {
  const std::vector<Block> blocks = {{0x57575760, 16}, {0x57576000, 106}};
  const BlockIndex index(blocks);
  const auto found_at = [&](size_t offset, uint32_t word) {
    std::array<uint8_t, 32> bytes{};
    std::memcpy(&bytes[offset], &word, sizeof word);
    HiddenPointerFinder finder(index, blocks, 4);
    return finder.Find(0x1000, bytes, /*is_code=*/false).at(0).value;
  };
  EXPECT_EQ(found_at(8, 0x57575760), 0x57576000 | uint64_t{1} << 63);
  EXPECT_EQ(found_at(11, 0x57576000), 0x57576000);
}

}  // namespace
}  // namespace mlbpf
