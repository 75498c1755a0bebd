#include "base/units.h"

#include "gtest/gtest.h"

namespace mlbpf {
namespace {

TEST(Units, ReadsSizesAsPeopleTypeThem) {
  for (const auto& [text, bytes] : {std::pair<const char*, int64_t>{"0", 0},
                                    {"4096", 4096},
                                    {"64KiB", 65536},
                                    {"64k", 65536},
                                    {"1.5 MiB", 1572864},
                                    {"2MB", 2000000},
                                    {"1GiB", 1 << 30}}) {
    EXPECT_EQ(ParseSize(text).value_or(-1), bytes) << text;
  }
  for (const char* text : {"", "-1", "KiB", "1.2.3", "1x", "1e3", "nan", "99999999999TiB"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(ParseSize(text).status())) << text;
  }
}

TEST(Units, DurationsNeedAUnit) {
  EXPECT_EQ(*ParseDuration("500ms"), absl::Milliseconds(500));
  EXPECT_EQ(*ParseDuration("1h30m"), absl::Minutes(90));
  EXPECT_EQ(*ParseDuration("7d"), absl::Hours(168));
  EXPECT_EQ(*ParseDuration("1d12h"), absl::Hours(36));
  for (const char* text : {"", "5", "-1s", "inf", "d", "1d-1h", "1w", "99999999999h"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(ParseDuration(text).status())) << text;
  }
}

TEST(Units, FormatsAtTheEdgesOfEachUnit) {
  EXPECT_EQ(FormatSize(1), "1 byte");
  EXPECT_EQ(FormatSize(1023), "1,023 bytes");
  EXPECT_EQ(FormatSize(1024), "1.0 KiB");
  EXPECT_EQ(FormatSize(-18 * 1024), "-18 KiB");
  EXPECT_EQ(FormatSize((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(FormatSize(INT64_MIN), "-8.0 EiB");
  EXPECT_EQ(FormatCount(-100), "-100");
  EXPECT_EQ(FormatCount(-1234567), "-1,234,567");
  EXPECT_EQ(FormatCount(2, "process"), "2 processes");
  EXPECT_EQ(FormatTimeSpan(absl::Milliseconds(1550)), "1.5s");
  EXPECT_EQ(FormatTimeSpan(absl::Hours(52)), "2d4h");
}

}  // namespace
}  // namespace mlbpf
