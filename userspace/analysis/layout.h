// Measures how the live blocks of each heap lie in memory, and which of them fragment it.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/address_range.h"
#include "model/snapshot.h"

namespace mlbpf {

// One mapping of the process.
struct MemoryRegion {
  AddressRange range;
  int64_t resident_bytes = 0;
  bool arena = false;  // It belongs to malloc, even where it holds no live block.
};

// `malloc_blocks` and `regions` are by address. A heap of handles has no layout.
std::vector<HeapLayout> MeasureLayouts(const Process& process, std::span<const Block> malloc_blocks,
                                       std::span<const Block> other_blocks,
                                       std::span<const MemoryRegion> regions, uint64_t page_size);

}  // namespace mlbpf
