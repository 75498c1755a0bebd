// The free chunks that glibc leaves marked as used: those in fastbins and in the threads' caches.
//
// A chunk counts as free only if a list leads to it and its own words still agree. Either sign
// alone can be stale, and taking a live block for a free one would hide its pointers.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "allocators/glibc_arenas.h"
#include "allocators/heap_memory.h"
#include "allocators/heap_walker.h"

namespace mlbpf {

class GlibcCaches {
 public:
  explicit GlibcCaches(const GlibcArenas& arenas, uint64_t word_size);

  // Follows the lists as they are now. `runs` are ascending, and last until the end of the pass.
  void BeginPass(HeapMemory& memory, const std::vector<uint64_t>& arenas,
                 const std::vector<ChunkRun>& runs);
  // What a chunk is that looks used. Chunks come in ascending order.
  SpanKind KindOf(HeapMemory& memory, const ChunkRun& run, uint64_t chunk, uint64_t size) {
    const uint64_t key = memory.Word(chunk + 3 * word_);
    const bool is_plain = chunk < next_chunk_ && size < smallest_table_ &&
                          (key != key_ || key == 0) && key - size >= 8;
    return is_plain ? SpanKind::kBlock : Examine(memory, run, chunk, size);
  }

 private:
  struct Listed {
    uint64_t chunk = 0;
    uint64_t link = 0;  // In a fastbin, its first word when it was listed.
    bool is_fast = false;
  };
  // A thread's cache is a count for each bin, and then the head of each.
  struct Table {
    uint64_t address = 0;
    uint64_t bins = 0;
    uint64_t count_size = 0;
  };

  SpanKind Examine(HeapMemory& memory, const ChunkRun& run, uint64_t chunk, uint64_t size);
  bool IsInHeap(uint64_t chunk) const;
  uint64_t SizeOf(HeapMemory& memory, uint64_t chunk) const {
    return memory.Word(chunk + word_) & ~uint64_t{7};
  }
  bool Follow(HeapMemory& memory, uint64_t head, bool is_fast, bool is_masked);
  bool AddList(HeapMemory& memory, uint64_t head, bool is_fast);
  bool AddTable(HeapMemory& memory, const Table& table);
  std::optional<int> CountUsedBins(HeapMemory& memory, const Table& table) const;
  bool IsTable(HeapMemory& memory, const ChunkRun& run, uint64_t chunk, uint64_t size);

  const GlibcArenas& arenas_;
  const uint64_t word_;
  std::vector<std::pair<uint64_t, Table>> layouts_;  // With the size of their chunks.
  const std::vector<ChunkRun>* runs_ = nullptr;
  bool masks_links_ = true;    // From glibc 2.32 on.
  bool key_is_table_ = false;  // Before glibc 2.34.
  uint64_t key_ = 0;           // The second word of a cached chunk, if all threads have the same.

  std::vector<Table> candidates_;         // Met in this pass.
  absl::flat_hash_set<uint64_t> tables_;  // Those of the last pass that led to cached chunks.
  std::vector<Listed> listed_;            // Ascending.
  size_t next_ = 0;
  uint64_t next_chunk_ = 0;  // Below it, no chunk is listed or needs a look for another reason.
  uint64_t smallest_table_ = 0;
  absl::flat_hash_set<std::pair<uint64_t, uint64_t>> torn_fastbins_;  // By arena and size.
};

}  // namespace mlbpf
