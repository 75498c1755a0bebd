// Lists an allocator's blocks from its own records, while the process runs.
//
// A walker goes along with a pass over the memory, so that it tells what each piece held when it
// was read. It trusts nothing: the records may change under it, or be corrupt. It finds the
// threads' caches during one pass, and takes the blocks in them for free from the next pass on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "allocators/heap_memory.h"
#include "base/address_range.h"

namespace mlbpf {

enum class SpanKind : uint8_t {
  kBlock,      // A live block, at its usable size.
  kFree,       // These three hold nothing of the program's, so no pointer in them counts.
  kTrimmable,  // Free, and malloc_trim would give its whole pages back.
  kRecords,
  kChanging,  // It may have been freed a moment ago. It is no block, but its pointers count.
  kUnwalked,  // The records that describe it were torn or corrupt.
};

struct HeapSpan {
  AddressRange range;
  SpanKind kind{};
  bool in_thread_arena = false;
};

// Copying a span that was just put together would stall the processor, which shows in a large heap.
[[gnu::always_inline]] inline void AddSpan(std::vector<HeapSpan>& spans, uint64_t start,
                                           uint64_t end, SpanKind kind,
                                           bool in_thread_arena = false) {
  HeapSpan& span = spans.emplace_back();
  span.range.start = start;
  span.range.end = end;
  span.kind = kind;
  span.in_thread_arena = in_thread_arena;
}

// Whether a block that an earlier pass listed is still there, as far as this span can tell.
inline bool Confirms(const HeapSpan& span, AddressRange block) {
  return span.kind == SpanKind::kBlock
             ? span.range == block
             : span.kind == SpanKind::kUnwalked && span.range.Contains(block.start);
}

class HeapWalker {
 public:
  virtual ~HeapWalker() = default;

  virtual void BeginPass(HeapMemory& memory) = 0;
  // Adds at least the spans that start before `end`, each once in a pass. `end` never goes back.
  // The caller sorts them, and drops any that overlap.
  virtual void Advance(HeapMemory& memory, uint64_t end, std::vector<HeapSpan>& spans) = 0;
  // What it knows that it cannot walk, or empty.
  virtual std::string gap() const { return ""; }
  // Those beside the main one, as of the last pass.
  virtual int64_t thread_arenas() const { return 0; }
  // The bytes of its blocks in the last pass, if it is the allocator of a managed heap.
  virtual int64_t managed_bytes() const { return 0; }
};

}  // namespace mlbpf
