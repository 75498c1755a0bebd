// Large arrays that are searched at random. With small pages most of the time would go to address
// translation, above all in a virtual machine.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace mlbpf {

// Reserves room, and asks the kernel to back the whole huge pages within it with huge pages.
template <typename T>
void ReserveHuge(std::vector<T>& array, size_t count) {
  constexpr uintptr_t kHugePage = 2 << 20;
  array.reserve(count);
  char* const bytes = reinterpret_cast<char*>(array.data());
  const size_t skipped = -reinterpret_cast<uintptr_t>(bytes) % kHugePage;
  const size_t size = count * sizeof(T);
  if (size >= skipped + kHugePage) {
    madvise(bytes + skipped, (size - skipped) & -kHugePage, MADV_HUGEPAGE);
  }
}

// An array that grows without moving, so that it never needs its memory twice.
template <typename T>
class SegmentedArray {
 public:
  size_t size() const { return size_; }
  const T& operator[](size_t index) const { return segments_[index / kSegment][index % kSegment]; }
  T& back() { return segments_.back().back(); }
  void push_back(T value) {
    if (size_++ % kSegment == 0) segments_.emplace_back();
    // A small array stays small.
    if (segments_.back().size() == kSmall) ReserveHuge(segments_.back(), kSegment);
    segments_.back().push_back(value);
  }

 private:
  static constexpr size_t kSegment = 1 << 23;
  static constexpr size_t kSmall = 1 << 18;

  std::vector<std::vector<T>> segments_;
  size_t size_ = 0;
};

}  // namespace mlbpf
