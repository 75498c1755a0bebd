// One figure's value at every snapshot of a trace, in memory that grows with the logarithm of
// their number. Recent samples are kept singly, older ones as the lowest and highest of ever wider
// cells, and a stretch without change costs nothing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace mlbpf {

class Series {
 public:
  struct Cell {
    double low;
    double high;
  };

  Series() = default;
  // Starts with `zeros` samples of 0, for a figure that appears late.
  explicit Series(uint32_t zeros);

  // Takes at once the room that a changing figure needs, so that mlbpf's own memory stays level.
  // Add does so at the fifth value, which for a figure that seldom changes may be hours away.
  void ExpectChange();
  void Add(double value);

  uint32_t size() const { return size_; }
  double last() const { return last_; }
  bool constant() const { return runs_.size() <= 1; }
  size_t bytes_held() const { return runs_.capacity() * sizeof(Run); }

  // The last `count` samples in at most 48 cells of equal width, oldest first. Series of one size
  // give matching cells. Samples of a cell that is not yet full are left out.
  std::vector<Cell> Recent(uint32_t count) const;
  // The highest value before the last `count` samples, which must not be all.
  double HighestBefore(uint32_t count) const;

 private:
  // Lasts until the next one starts. It either has one value or lies within one cell.
  struct Run {
    uint32_t start;
    float low;  // Less origin_, so that a small change in a large figure survives.
    float high;
  };

  uint32_t EndOf(size_t run) const { return run + 1 < runs_.size() ? runs_[run + 1].start : size_; }
  void MergeOldRuns();

  std::vector<Run> runs_;
  double origin_ = 0;
  double last_ = 0;
  uint32_t size_ = 0;
};

}  // namespace mlbpf
