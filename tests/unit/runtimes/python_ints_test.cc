#include "runtimes/python_ints.h"

#include <cstdint>
#include <cstring>
#include <vector>

#include "gtest/gtest.h"

namespace mlbpf {
namespace {

constexpr uint64_t kIntType = 0x955bc0;
constexpr uint64_t kHeldAddress = 0x7f1234567890;
// Each digit has 30 bits, in a field of 32.
constexpr uint64_t kItsDigits = kHeldAddress % (1 << 30) | kHeldAddress >> 30 << 32;

uint64_t LastWordOf(PythonInts& ints, uint64_t address, const std::vector<uint64_t>& words) {
  const auto bytes =
      ints.Decode(address, {reinterpret_cast<const uint8_t*>(words.data()), 8 * words.size()});
  uint64_t word = 0;
  std::memcpy(&word, bytes.end() - 8, 8);
  return word;
}

TEST(PythonInts, ALiveOneReadsAsItsValue) {
  PythonInts ints(kIntType);
  EXPECT_EQ(LastWordOf(ints, 0x1000, {1, kIntType, 2, kItsDigits}), kHeldAddress);
  EXPECT_EQ(LastWordOf(ints, 0x2000, {1, kIntType, 2 << 3, kItsDigits}), kHeldAddress);
  EXPECT_EQ(LastWordOf(ints, 0x3000, {0, kIntType, 2, kItsDigits}), kItsDigits) << "it is freed";
}

TEST(PythonInts, OneMayBeCutBetweenTwoPieces) {
  PythonInts ints(kIntType);
  LastWordOf(ints, 0xff0, {1, kIntType});
  EXPECT_EQ(LastWordOf(ints, 0x1000, {2, kItsDigits}), kHeldAddress);
  LastWordOf(ints, 0x1ff0, {1, kIntType});
  EXPECT_EQ(LastWordOf(ints, 0x3000, {2, kItsDigits}), kItsDigits);
}

}  // namespace
}  // namespace mlbpf
