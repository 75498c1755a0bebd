// The free blocks that jemalloc's threads keep, which their slabs count as used.
//
// A cache is a row of bins in a thread's TLS. Each bin describes a stack of pointers, and the
// stacks follow each other in one block. A cache that is not found keeps its blocks reachable.
#pragma once

#include <cstdint>
#include <vector>

#include "allocators/heap_memory.h"
#include "base/address_range.h"

namespace mlbpf {

class JemallocCaches {
 public:
  // Reads the caches that the last pass found.
  void BeginPass(HeapMemory& memory);
  // Looks for bins in a range of the current piece that is not jemalloc's.
  void Search(HeapMemory& memory, AddressRange range);

  // These two take ascending blocks.
  bool IsCached(uint64_t block);
  // Where the slots of a cache end, if they lie in this block. Otherwise the result is 0.
  uint64_t EndOfSlots(AddressRange block);

 private:
  std::vector<uint64_t> found_;  // The first bin of each cache that this pass has met.
  std::vector<uint64_t> cached_;
  size_t next_cached_ = 0;
  std::vector<uint64_t> slot_ends_;
  size_t next_end_ = 0;
};

}  // namespace mlbpf
