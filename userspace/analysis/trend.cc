#include "analysis/trend.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

namespace mlbpf {
namespace {

using Values = std::span<const double>;
using Cells = std::vector<Series::Cell>;

// How many standard errors a slope must be above zero. It is far beyond a textbook's, because the
// test runs on several windows, and because memory's noise is neither normal nor independent.
constexpr double kCertainty = 4.5;
// The share of a window's pace that its last half and last quarter must keep.
constexpr double kSustainedPace = 0.6;
constexpr int kFewestSteps = 3;
constexpr size_t kCoarseCells = 8;

double Mean(Values values) { return std::reduce(values.begin(), values.end()) / values.size(); }

struct Line {
  double slope = 0;
  double mean_x = 0;
  double mean_y = 0;
  double spread_x = 0;  // The sum of squared distances from mean_x.

  double At(double x) const { return mean_y + slope * (x - mean_x); }
};

Line FitLine(Values x, Values y) {
  Line line = {.mean_x = Mean(x), .mean_y = Mean(y)};
  double covariance = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    line.spread_x += (x[i] - line.mean_x) * (x[i] - line.mean_x);
    covariance += (x[i] - line.mean_x) * (y[i] - line.mean_y);
  }
  if (line.spread_x > 0) line.slope = covariance / line.spread_x;
  return line;
}

// The deviation from the line, widened by how much each point repeats the one before: a slow wave
// holds fewer independent points than it seems to.
double Noise(Values x, Values y, const Line& line) {
  double squares = 0;
  double products = 0;
  double previous = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const double residual = y[i] - line.At(x[i]);
    squares += residual * residual;
    products += residual * previous;
    previous = residual;
  }
  if (squares == 0) return 0;
  const double n = x.size();
  // Fitting a line to few points hides some of their correlation.
  const double correlation = std::clamp(products / squares * (1 + 4 / n) + 2 / n, 0.0, 0.9);
  return std::sqrt(squares / (n - 2) * (1 + correlation) / (1 - correlation));
}

// How much of the variance the best single jump explains, to set against the line's share.
double ExplainedByOneStep(Values y, double mean) {
  double best = 0;
  double sum = 0;
  for (size_t before = 1; before < y.size(); ++before) {
    sum += y[before - 1] - mean;
    best = std::max(best, sum * sum * y.size() / (before * (y.size() - before)));
  }
  return best;
}

int CountNewHighs(Values y) {
  int count = 0;
  double highest = y.front();
  for (const double value : y) {
    count += value > highest;
    highest = std::max(highest, value);
  }
  return count;
}

// The longest stretch without change that a rise has ended.
size_t LongestPause(Values y) {
  size_t longest = 0;
  size_t start = 0;
  for (size_t i = 1; i < y.size(); ++i) {
    if (y[i] == y[i - 1]) continue;
    longest = std::max(longest, i - start);
    start = i;
  }
  return longest;
}

bool KeepsPace(Values x, Values y, const Line& line) {
  // A figure that moves in stairs must be given time to reach its next one.
  const size_t shortest = std::max<size_t>(4, LongestPause(y) + 2);
  for (const size_t share : {2, 4}) {
    const size_t count = std::min(y.size(), std::max(shortest, y.size() / share));
    const Line tail = FitLine(x.last(count), y.last(count));
    const double doubt = Noise(x.last(count), y.last(count), tail) / std::sqrt(tail.spread_x);
    const double margin = std::min(doubt * share / 2, line.slope * share / 8);
    if (tail.slope + margin < kSustainedPace * line.slope) return false;
  }
  return true;
}

bool RisesAlong(Values x, Values y, double least_change) {
  const Line line = FitLine(x, y);
  if (line.slope * (x.back() - x.front()) < least_change) return false;
  if (CountNewHighs(y) < kFewestSteps) return false;
  if (ExplainedByOneStep(y, line.mean_y) > line.slope * line.slope * line.spread_x) return false;
  const double noise = Noise(x, y, line);
  // Student's t has heavy tails on few points.
  const double certainty = kCertainty * (1 + 8.0 / y.size());
  const bool never_falls = std::ranges::is_sorted(y);
  if (!never_falls && line.slope * std::sqrt(line.spread_x) < certainty * noise) return false;
  return KeepsPace(x, y, line);
}

std::vector<double> Pick(const Cells& cells, double Series::Cell::*member) {
  std::vector<double> values;
  for (const Series::Cell& cell : cells) values.push_back(cell.*member);
  return values;
}
std::vector<double> Lows(const Cells& cells) { return Pick(cells, &Series::Cell::low); }
std::vector<double> Highs(const Cells& cells) { return Pick(cells, &Series::Cell::high); }
double MeanHeight(const Cells& cells) { return Mean(Highs(cells)) - Mean(Lows(cells)); }

// Fewer and wider cells, each of which may hold a whole tooth. Drops the oldest remainder.
Cells Coarsen(const Cells& cells) {
  const size_t width = cells.size() / kCoarseCells;
  Cells wide;
  for (auto at = cells.begin() + cells.size() % width; at != cells.end(); at += width) {
    const Cells part(at, at + width);
    wide.push_back({std::ranges::min(Lows(part)), std::ranges::max(Highs(part))});
  }
  return wide;
}

// Returns the rate. Snapshots that are asked for come at uneven times, and a program may grow by
// the clock or by the work done between them, so either axis will do.
std::optional<double> FloorRises(const Cells& cells, const Cells& times, double least_change) {
  const std::vector<double> floor = Lows(cells);
  const std::vector<double> seconds = Lows(times);
  // Sampling catches each tooth at another phase, which moves the floor by part of its height.
  least_change = std::max(least_change, MeanHeight(cells) / 2);
  std::vector<double> order(floor.size());
  std::iota(order.begin(), order.end(), 0);
  if (!RisesAlong(order, floor, least_change) && !RisesAlong(seconds, floor, least_change)) {
    return std::nullopt;
  }
  return FitLine(seconds, floor).slope;
}

std::optional<double> RateOfRise(const Series& values, const Series& seconds, uint32_t window,
                                 double least_change) {
  const Cells cells = values.Recent(window);
  const std::vector<double> floor = Lows(cells);
  // What has been given back is not growth, however recently that was.
  if (values.last() <= std::ranges::min(Values(floor).last(floor.size() * 3 / 4))) {
    return std::nullopt;
  }
  const Cells times = seconds.Recent(window);
  const std::optional<double> rate = FloorRises(cells, times, least_change);
  if (rate || cells.size() < 2 * kCoarseCells) return rate;
  // Wide cells blur a change of pace, so they serve only where teeth are taller than a cell's rise.
  const Cells wide = Coarsen(cells);
  if (MeanHeight(wide) < 2 * (wide.back().low - wide.front().low) / (wide.size() - 1)) {
    return std::nullopt;
  }
  return FloorRises(wide, Coarsen(times), least_change);
}

// Climbs in many small steps and falls in a few large ones.
bool IsSawtooth(Values y, double least_change) {
  const auto [low, high] = std::ranges::minmax(y.last(y.size() * 3 / 4));
  if (high - low < least_change) return false;
  int rises = 0;
  int falls = 0;
  int drops = 0;
  for (size_t i = 1; i < y.size(); ++i) {
    rises += y[i] > y[i - 1];
    falls += y[i] < y[i - 1];
    drops += y[i - 1] - y[i] > (high - low) / 2 && i + 1 < y.size();
  }
  return drops > 0 && rises >= 2 * falls && rises >= 2 * drops;
}

Trend DescribeShape(const Series& values, double least_change) {
  const std::vector<double> floor = Lows(values.Recent(values.size()));
  if (IsSawtooth(floor, least_change) || IsSawtooth(Lows(values.Recent(47)), least_change)) {
    return Trend::kSawtooth;
  }
  const auto [low, high] = std::ranges::minmax(Values(floor).last(floor.size() / 3));
  return low - floor.front() >= std::max(least_change, high - low) ? Trend::kLevelledOff
                                                                   : Trend::kSteady;
}

}  // namespace

TrendFinding JudgeTrend(const Series& values, const Series& seconds, double least_change) {
  const uint32_t size = values.size();
  if (size < kFewestSnapshots) return {};
  if (values.constant()) return {Trend::kSteady};

  // The first third may be warm-up. The rest is too long to fit between two drops of a sawtooth
  // of which one whole tooth has been seen.
  const uint32_t most = std::max(kFewestSnapshots, size - size / 3);
  if (const auto rate = RateOfRise(values, seconds, most, least_change)) {
    return {Trend::kGrowing, most, *rate};
  }
  // Growth that began late. It must be above all that went before, or it may be another tooth; and
  // in the shortest windows it must be gathering pace, or it may be the tail of a warm-up.
  const double earlier_rate = RatePerSecond(values, seconds, size / 2);
  for (uint32_t window = size / 2; window >= kFewestSnapshots; window /= 2) {
    if (std::ranges::min(Lows(values.Recent(window / 2))) <= values.HighestBefore(window)) continue;
    const std::optional<double> rate = RateOfRise(values, seconds, window, least_change);
    if (rate && (window == size / 2 || *rate > earlier_rate)) {
      return {Trend::kGrowing, window, *rate};
    }
  }
  return {DescribeShape(values, least_change)};
}

double RatePerSecond(const Series& values, const Series& seconds, uint32_t window) {
  return FitLine(Lows(seconds.Recent(window)), Lows(values.Recent(window))).slope;
}

}  // namespace mlbpf
