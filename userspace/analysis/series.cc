#include "analysis/series.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace mlbpf {
namespace {

// Cells are aligned to their width, a power of two, so each lies whole within any wider one.
uint32_t CellWidth(uint32_t age) { return std::bit_floor(std::max(1u, age / 24)); }

}  // namespace

Series::Series(uint32_t zeros) : size_(zeros) {
  if (zeros > 0) runs_.push_back({0, 0, 0});
}

void Series::ExpectChange() { runs_.reserve(128); }

void Series::Add(double value) {
  if (size_ == 0) origin_ = value;
  if (size_ == 0 || value != last_) {
    if (runs_.size() % 32 == 0) MergeOldRuns();
    if (runs_.size() == 4) ExpectChange();
    const auto offset = static_cast<float>(value - origin_);
    runs_.push_back({size_, offset, offset});
  }
  last_ = value;
  ++size_;
}

void Series::MergeOldRuns() {
  size_t kept = 0;
  for (size_t i = 0; i < runs_.size(); ++i) {
    const uint32_t width = CellWidth(size_ - EndOf(i));
    if (kept > 0 && runs_[kept - 1].start / width == (EndOf(i) - 1) / width) {
      runs_[kept - 1].low = std::min(runs_[kept - 1].low, runs_[i].low);
      runs_[kept - 1].high = std::max(runs_[kept - 1].high, runs_[i].high);
    } else {
      runs_[kept++] = runs_[i];
    }
  }
  runs_.resize(kept);
}

std::vector<Series::Cell> Series::Recent(uint32_t count) const {
  count = std::min(count, size_);
  const uint32_t width = CellWidth(count);
  const uint32_t first = (size_ - count + width - 1) / width;
  const uint32_t end = size_ / width;
  std::vector<Cell> cells(end - first, {INFINITY, -INFINITY});
  for (size_t i = runs_.size(); i-- > 0 && EndOf(i) > first * width;) {
    for (uint32_t at = std::max(first, runs_[i].start / width); at < end && at * width < EndOf(i);
         ++at) {
      Cell& cell = cells[at - first];
      cell.low = std::min(cell.low, origin_ + runs_[i].low);
      cell.high = std::max(cell.high, origin_ + runs_[i].high);
    }
  }
  return cells;
}

double Series::HighestBefore(uint32_t count) const {
  float highest = -INFINITY;
  for (const Run& run : runs_) {
    if (run.start + count < size_) highest = std::max(highest, run.high);
  }
  return origin_ + highest;
}

}  // namespace mlbpf
