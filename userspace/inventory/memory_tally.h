// Adds up where a process's resident memory is, from the pieces of one pass.
#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "allocators/heap_walker.h"
#include "model/inventory.h"
#include "model/snapshot.h"
#include "scan/roots.h"
#include "target/platform.h"

namespace mlbpf {

class MemoryTally {
 public:
  explicit MemoryTally(const Platform& platform) : is_core_(platform.is_core) {}

  // `spans` are those that overlap the piece.
  void Add(const Region& region, bool is_shared, uint64_t address, absl::Span<const uint8_t> bytes,
           absl::Span<const HeapSpan> spans);

  const MemoryUse& use() const { return use_; }
  int64_t thread_arena_free_bytes() const { return thread_arena_free_bytes_; }
  // What lies in no block that was listed, and may be blocks all the same.
  UntracedMemory unwalked() const;
  int64_t torn_bytes() const { return torn_bytes_; }

 private:
  void AddGap(const Region& region, uint64_t address, absl::Span<const uint8_t> bytes);

  const bool is_core_;
  MemoryUse use_;
  int64_t thread_arena_free_bytes_ = 0;
  int64_t torn_bytes_ = 0;
  UntracedMemory unwalked_;
};

}  // namespace mlbpf
