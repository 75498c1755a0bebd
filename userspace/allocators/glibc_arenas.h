// Finds glibc's arenas without symbols, and learns their layout from memory.
//
// An arena is a lock, flags and any fastbins; then the top chunk, one more word, and 127 bins of
// two links each; then a bitmap, the next arena of the ring, two more words, and its size twice.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "allocators/heap_memory.h"
#include "base/address_range.h"
#include "target/platform.h"

namespace mlbpf {

// The chunks of one arena that follow each other without a gap.
struct ChunkRun {
  AddressRange range;  // From the first chunk.
  uint64_t arena = 0;
  uint64_t heap = 0;  // The header of its heap, or 0 in the main arena.
  bool knows_first_chunk = true;
};

class GlibcArenas {
 public:
  static std::optional<GlibcArenas> Find(HeapMemory& memory);

  uint64_t alignment() const { return alignment_; }
  // The main one comes first.
  std::vector<uint64_t> List(HeapMemory& memory) const;
  std::vector<ChunkRun> RunsOf(HeapMemory& memory, uint64_t arena) const;
  uint64_t EndOf(HeapMemory& memory, const ChunkRun& run) const;
  AddressRange Record(uint64_t arena) const { return {arena, Next(arena) + 5 * word_}; }
  // The addresses of the fastbins' heads. glibc 2.43 has none.
  AddressRange Fastbins(uint64_t arena) const { return {arena + 8, arena + top_offset_}; }
  // Some of the free chunks in the other bins, in any order.
  std::vector<uint64_t> BinnedChunks(HeapMemory& memory, uint64_t arena) const;
  // The size of all chunks with mappings of their own, if it is known.
  std::optional<uint64_t> MappedBytes(HeapMemory& memory) const;

 private:
  static constexpr uint64_t kBins = 127;
  static constexpr uint64_t kBinMapBytes = 16;

  explicit GlibcArenas(const Platform& platform);

  uint64_t Next(uint64_t arena) const {
    return arena + top_offset_ + (2 + 2 * kBins) * word_ + kBinMapBytes;
  }
  uint64_t SystemBytes(HeapMemory& memory) const { return memory.Word(Next(main_) + 3 * word_); }
  uint64_t FirstChunkFrom(uint64_t address) const {
    return ((address + 2 * word_ + alignment_ - 1) & -alignment_) - 2 * word_;
  }
  bool Recognize(HeapMemory& memory, uint64_t last_bin);
  void FindBreakStart(HeapMemory& memory);

  uint64_t word_;
  uint64_t alignment_;
  uint64_t main_ = 0;
  uint64_t top_offset_ = 0;
  uint64_t break_field_ = 0;  // Where malloc's parameters have the start of the main heap, or 0.
};

}  // namespace mlbpf
