#include "probes/condition.h"

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"

namespace mlbpf {
namespace {

bool Holds(const std::string& text, int size, uint64_t bits) {
  const abi::Condition condition = ParseCondition(text, size).value();
  return abi::holds(&condition, bits);
}

TEST(Condition, AgreesWithTheLanguageOnEveryByte) {
  for (const int limit : {-128, -1, 0, 5, 127}) {
    for (int value = -128; value < 128; ++value) {
      for (const auto& [relation, expected] : {std::pair("<", value < limit),
                                               {"<=", value <= limit},
                                               {"==", value == limit},
                                               {"!=", value != limit},
                                               {">=", value >= limit},
                                               {">", value > limit}}) {
        ASSERT_EQ(Holds(absl::StrCat(relation, limit), 1, value & 0xff), expected)
            << value << relation << limit;
      }
    }
  }
}

TEST(Condition, IsUnsignedWhereANumberNeedsTheTopBit) {
  EXPECT_TRUE(Holds("value >= 0xdead0000", 4, 0xdeadbeef));
  EXPECT_FALSE(Holds("value >= 0xdead0000", 4, 7));
  EXPECT_TRUE(Holds("value == 0xffffffffffffffff", 8, ~uint64_t{0}));
}

TEST(Condition, JoinsComparisons) {
  EXPECT_TRUE(Holds("value > 1 && value < 3", 8, 2));
  EXPECT_FALSE(Holds("value > 1 && value < 3", 8, 3));
  EXPECT_TRUE(Holds("value < 1 || value > 3", 8, 4));
  EXPECT_FALSE(Holds("value < 1 || value > 3", 8, 3));
}

TEST(Condition, RefusesWhatItCannotTest) {
  for (const char* text : {"value", "value < x", "<1 || >3 && ==2", "<1||<2||<3||<4||<5", "== 256",
                           "== -1 || == 255", "value = 1"}) {
    EXPECT_FALSE(ParseCondition(text, 1).ok()) << text;
  }
}

}  // namespace
}  // namespace mlbpf
