// Finds the chunks that glibc has given mappings of their own. No list leads to them, and the
// kernel joins them with their neighbours, so each is known only by the header on its first page.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "allocators/heap_memory.h"
#include "allocators/heap_walker.h"
#include "base/address_range.h"

namespace mlbpf {

class GlibcMappedChunks {
 public:
  GlibcMappedChunks(uint64_t word_size, uint64_t alignment)
      : word_(word_size), alignment_(alignment) {}

  // `total` is their size by glibc's own count, if that is known.
  void BeginPass(std::optional<uint64_t> total);
  // Looks at the pages that start in `range`, which is part of the current piece and of no arena.
  void Search(HeapMemory& memory, AddressRange range, std::vector<HeapSpan>& spans);

 private:
  // The end of the mapping that starts at `page`, if it has a chunk at that offset.
  std::optional<uint64_t> MappingEnd(HeapMemory& memory, uint64_t page, uint64_t offset) const;

  const uint64_t word_;
  const uint64_t alignment_;
  std::optional<uint64_t> total_;
  uint64_t found_bytes_ = 0;  // In this pass.
  uint64_t last_end_ = 0;
  // The last pass found more than glibc has, so some of the program's data looks like a header.
  bool is_strict_ = false;
};

}  // namespace mlbpf
