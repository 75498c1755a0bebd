#include "analysis/trend.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iostream>

#include "gtest/gtest.h"
#include "tests/unit/analysis/synthetic_series.h"

namespace mlbpf {
namespace {

constexpr int kFourHours = 240;

int CountGrowing(int samples, double leak) {
  int growing = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    growing += SyntheticSeries(seed, samples).JudgeWithLeak(leak).growing();
  }
  std::cout << samples << " samples, a rise of " << leak << " deviations: " << growing
            << " of 1,000 called growing\n";
  return growing;
}

TEST(Trend, AtMostOnePercentOfHealthySeriesAreCalledGrowing) {
  for (const int samples : {10, 20, 60, kFourHours, 1440}) EXPECT_LE(CountGrowing(samples, 0), 10);
}

// Each sample adds a twentieth of the noise's deviation.
TEST(Trend, AtLeast95PercentOfSlowLeaksAreCalledGrowing) {
  EXPECT_GE(CountGrowing(kFourHours, kFourHours / 20.0), 950);
}

TEST(Trend, AFasterLeakIsFoundSooner) {
  EXPECT_GE(CountGrowing(60, 20), 950);
  EXPECT_GE(CountGrowing(20, 50), 950);
}

TEST(Trend, SaysNothingOfTooFewSnapshots) {
  const Shape leak = [](int i) { return i; };
  EXPECT_EQ(Judge(kFewestSnapshots - 1, leak).trend, Trend::kUnknown);
  EXPECT_EQ(Judge(kFewestSnapshots, leak).trend, Trend::kGrowing);
}

class TrendOfLength : public testing::TestWithParam<int> {
 protected:
  Trend Of(const Shape& shape) { return Judge(n, shape).trend; }
  const int n = GetParam();
};
INSTANTIATE_TEST_SUITE_P(, TrendOfLength, testing::Values(32, 47, 100, 1000, 10080),
                         testing::PrintToStringParamName());

TEST_P(TrendOfLength, ALeakHasItsRate) {
  const TrendFinding verdicts = Judge(n, [](int i) { return 1e11 + 600 * i; });
  EXPECT_EQ(verdicts.trend, Trend::kGrowing);
  EXPECT_NEAR(verdicts.per_second, 10, 1e-3);
}

TEST_P(TrendOfLength, ALeakInStairsGrows) {
  for (int phase = 0; phase < 8; ++phase) {
    EXPECT_EQ(Of([&](int i) { return (i + phase * n / 64) / (n / 8); }), Trend::kGrowing) << phase;
  }
}

TEST_P(TrendOfLength, ALeakAfterAWarmUpHasItsOwnRate) {
  const TrendFinding verdicts = Judge(n, [&](int i) { return 1e4 * std::min(i, n / 4) + 60 * i; });
  EXPECT_EQ(verdicts.trend, Trend::kGrowing);
  EXPECT_NEAR(verdicts.per_second, 1, 0.01);
}

TEST_P(TrendOfLength, ALeakThatBeginsLateGrows) {
  EXPECT_EQ(Of([&](int i) { return std::max(0, i - (n - 14)); }), Trend::kGrowing);
}

TEST_P(TrendOfLength, ALeakBelowAStartUpSpikeGrows) {
  EXPECT_EQ(Of([](int i) { return i == 2 ? 1e9 : i; }), Trend::kGrowing);
}

TEST_P(TrendOfLength, AWarmUpLevelsOff) {
  for (const double share : {0.1, 0.3, 0.5, 0.65}) {
    EXPECT_EQ(Of([&](int i) { return std::min<double>(i, share * n); }), Trend::kLevelledOff);
  }
  EXPECT_EQ(Of([&](int i) { return 1 - std::exp(-4.0 * i / n); }), Trend::kLevelledOff);
  EXPECT_NE(Of([&](int i) { return std::min<double>(i, 0.8 * n); }), Trend::kGrowing);
}

TEST_P(TrendOfLength, OneOrTwoStepsAreNoTrend) {
  for (int at = 1; at < n; at += n / 32) {
    EXPECT_NE(Of([&](int i) { return i >= at; }), Trend::kGrowing) << at;
    EXPECT_NE(Of([&](int i) { return (i >= at) + (i >= n * 3 / 4); }), Trend::kGrowing) << at;
  }
}

TEST_P(TrendOfLength, AShrinkingOrFlatFigureIsSteady) {
  EXPECT_EQ(Of([](int i) { return -i; }), Trend::kSteady);
  EXPECT_EQ(Of([](int) { return 7; }), Trend::kSteady);
}

TEST_P(TrendOfLength, ASawtoothIsNamed) {
  for (const int period : {5, 9, n / 3}) {
    EXPECT_EQ(Of([&](int i) { return i % period; }), Trend::kSawtooth) << period;
  }
}

TEST(Trend, ASawtoothNeverGrowsOnceItHasDropped) {
  for (const double period : {4.0, 7.03, 12.0, 30.5, 100.0}) {
    Series values;
    Series seconds;
    for (int i = 0; i < 1000; ++i) {
      values.Add(std::fmod(i, period));
      seconds.Add(i);
      ASSERT_TRUE(i < period || !JudgeTrend(values, seconds, 1e-3).growing())
          << "period " << period << ", sample " << i;
    }
  }
}

TEST(Trend, ALeakUnderATallSawtoothGrows) {
  const TrendFinding verdicts = Judge(kFourHours, [](int i) { return 100 * (i % 10) + 6 * i; });
  EXPECT_EQ(verdicts.trend, Trend::kGrowing);
  EXPECT_NEAR(verdicts.per_second, 0.1, 0.02);
}

TEST(Trend, AChangeBelowTheLeastIsNone) {
  EXPECT_EQ(Judge(
                100, [](int i) { return i; }, 1000)
                .trend,
            Trend::kSteady);
}

TEST(Series, CellsMatchTheSamplesThatTheyReplace) {
  std::mt19937 random(1);
  std::vector<double> samples(100, 0);
  Series series(samples.size());
  while (samples.size() < 3000) {
    // Stretches without change alternate with busy ones.
    const bool changes = samples.size() / 150 % 2 == 0 && random() % 3 != 0;
    samples.push_back(changes ? random() % 1000 : samples.back());
    series.Add(samples.back());

    const size_t count = 8 + random() % (samples.size() - 8);
    const size_t width = std::bit_floor(std::max<size_t>(1, count / 24));
    auto start = samples.begin() + (samples.size() - count + width - 1) / width * width;
    for (const Series::Cell& cell : series.Recent(count)) {
      ASSERT_EQ(cell.low, *std::min_element(start, start + width));
      ASSERT_EQ(cell.high, *std::max_element(start, start + width));
      start += width;
    }
    ASSERT_LT(samples.end() - start, width);
  }
}

TEST(Series, AFigureThatIsExpectedToChangeTakesNoMoreRoomWhenItDoes) {
  Series seldom(3);
  seldom.ExpectChange();
  const size_t at_first = seldom.bytes_held();
  for (int minute = 0; minute < 1440; ++minute) seldom.Add(std::floor(minute / 60.0));
  EXPECT_EQ(seldom.bytes_held(), at_first);
}

TEST(Series, AMonthOfMinutesFitsInSixKiB) {
  Series busy;
  Series idle;
  for (int i = 0; i < 30 * 1440; ++i) {
    busy.Add(i * 7919 % 1000);
    idle.Add(5);
  }
  EXPECT_LE(busy.bytes_held(), 6 * 1024);
  EXPECT_LE(idle.bytes_held(), 16);
}

}  // namespace
}  // namespace mlbpf
