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

}  // namespace mlbpf
