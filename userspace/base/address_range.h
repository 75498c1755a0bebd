#pragma once

#include <compare>
#include <cstdint>

namespace mlbpf {

// [start, end)
struct AddressRange {
  uint64_t start = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - start; }
  bool Contains(uint64_t address) const { return address >= start && address < end; }
  bool Overlaps(const AddressRange& other) const { return start < other.end && other.start < end; }
  auto operator<=>(const AddressRange&) const = default;
};

}  // namespace mlbpf
