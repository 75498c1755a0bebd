// The trend test. A figure is growing when its floor, the lowest value of each short stretch, rises
// by more than its own noise explains, in more than a step or two, and has not slowed of late.
// Looking at floors sees through a sawtooth; looking at the recent pace sees the end of a warm-up.
#pragma once

#include <cstdint>

#include "analysis/series.h"
#include "model/growth.h"

namespace mlbpf {

inline constexpr uint32_t kFewestSnapshots = 8;

struct TrendFinding {
  Trend trend = Trend::kUnknown;
  // The rest is set only while it is growing.
  uint32_t window = 0;  // How many of the last samples show the growth.
  double per_second = 0;

  bool growing() const { return trend == Trend::kGrowing; }
};

// `seconds` holds the time of each of the samples. A change below `least_change` is no change.
TrendFinding JudgeTrend(const Series& values, const Series& seconds, double least_change);

// The slope of the floor over the last `window` samples, whether or not it is a trend.
double RatePerSecond(const Series& values, const Series& seconds, uint32_t window);

}  // namespace mlbpf
