// Finds jemalloc's records of its extents without symbols, and learns their layout from memory.
//
// Records lie in base blocks, and each starts with its bit fields, its address and its size. Old
// ones stay there, so only those count to which the tree of pages leads.
#pragma once

#include <cstdint>
#include <vector>

#include "allocators/heap_memory.h"
#include "base/address_range.h"
#include "target/memory_reader.h"

namespace mlbpf {

// The part of a block of jemalloc's records that is no root, if one with that first word starts
// there.
AddressRange FindBaseBlock(MemoryReader& memory, uint64_t start, uint64_t size, int word_size);

// A run of pages: a slab of equal slots, one large block, or free memory.
struct JemallocExtent {
  AddressRange range;
  uint64_t record = 0;
  // The entry of the tree of pages that leads to the record, and what it held.
  uint64_t entry_address = 0;
  uint64_t entry = 0;
};

struct JemallocLayout {
  int class_shift = 0;  // Of the size class in a record's first word. It differs between versions.
  uint64_t quantum = 0;
  uint64_t page = 0;

  // These take a record's first word. An extent that is in use has the state 0.
  static bool IsSlab(uint64_t bits) { return (bits >> 12 & 1) != 0; }
  uint64_t ClassIn(uint64_t bits) const { return bits >> class_shift & UINT8_MAX; }
  uint64_t StateIn(uint64_t bits) const {
    return (bits & ((uint64_t{1} << class_shift) - 1)) >>
           (class_shift - (class_shift == 20 ? 3 : 2));
  }

  // 0 for the class of free memory.
  uint64_t SizeOf(uint64_t size_class) const;
};

struct JemallocRecords {
  std::vector<AddressRange> base_blocks;  // Ascending, as are the extents.
  std::vector<JemallocExtent> extents;    // Empty if no known layout fits.
  JemallocLayout layout;
};

JemallocRecords ReadJemallocRecords(HeapMemory& memory, const JemallocRecords& earlier);

}  // namespace mlbpf
