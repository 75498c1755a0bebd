// A set of addresses, kept as ranges.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "base/address_range.h"

namespace mlbpf {

class AddressSet {
 public:
  void Add(AddressRange range) {
    if (range.size() == 0) return;
    auto next = starts_.lower_bound(range.start);
    for (; next != starts_.end() && next->second <= range.end; next = starts_.erase(next)) {
      range = {std::min(range.start, next->second), std::max(range.end, next->first)};
    }
    starts_.emplace_hint(next, range.end, range.start);
  }

  // The parts of `range` that are not in the set, ascending.
  std::vector<AddressRange> GapsIn(AddressRange range) const {
    std::vector<AddressRange> gaps;
    for (auto next = starts_.upper_bound(range.start);
         next != starts_.end() && next->second < range.end; ++next) {
      if (range.start < next->second) gaps.push_back({range.start, next->second});
      range.start = next->first;
    }
    if (range.start < range.end) gaps.push_back(range);
    return gaps;
  }

 private:
  std::map<uint64_t, uint64_t> starts_;  // Of the ranges, by their ends. No two touch.
};

}  // namespace mlbpf
