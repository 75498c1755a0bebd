// One pass over a process's memory, in the order of addresses, that turns words into a graph.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "allocators/allocator.h"
#include "scan/pointer_graph.h"
#include "scan/roots.h"
#include "target/memory_reader.h"

namespace mlbpf {

// A process as it is at the start of a pass.
struct PassView {
  Roots roots;
  std::shared_ptr<MemoryReader> memory;
};

// How the library that makes a site's blocks keeps them.
enum class HeldBy : uint8_t {
  kPointer,
  kRoundedPointer,  // It may lead to any word of the block.
  kOffset,          // Or by their distance from another such block.
};

struct PassOptions {
  int word_size = 8;
  bool explain = false;           // Keep the steps by which each block is reached.
  bool digest = false;            // Sum up each block's contents.
  bool uses_spare_bytes = false;  // Pointers may be kept a little past a block's size.
  Allocator::RecordFinder find_records = nullptr;
  std::vector<HeldBy> held_by;     // By site. Those that it lacks are held by pointers.
  bool finds_hidden = false;       // Also look between the words, and in generated code.
  bool finds_ends = false;         // Also look for the pointers one past empty arrays.
  bool skips_chunk_links = false;  // In roots. Sizes must be glibc's usable ones.
  bool big_endian = false;         // As a Platform has it.
  std::function<void(uint64_t done, uint64_t total)> progress;
  // Asked at the end, until it gives nothing. What it shows that has not been read is a root.
  std::function<absl::StatusOr<std::optional<PassView>>()> look_again;
};

// glibc's links between free chunks lead to the last word of the block before, and stay in memory
// that is used again. In the smallest blocks, that word is also where data follows a header.
inline bool MayBeChunkLink(uint64_t usable_size, uint64_t offset, uint64_t word_size) {
  return offset + word_size == usable_size && offset > 2 * word_size &&
         offset % (2 * word_size) == 0;
}

// A word in a root that points to a block.
struct RootPointer {
  RootKind kind{};
  const std::string* name = nullptr;  // Points into the Roots.
  uint64_t address = 0;               // 0 for a held word.
  BlockNumber to = 0;
  PointerKind pointer_kind{};
};

struct Pass {
  PointerGraph graph;
  std::vector<RootPointer> root_pointers;  // With `explain`; the graph's steps number them.
  std::vector<uint64_t> digests;           // With `digest`; by block.
  UntracedMemory untraced;
};

// `blocks` are sorted by address. Fails if any of the regions could not be read.
absl::StatusOr<Pass> ReadPointers(MemoryReader& memory, const Roots& roots,
                                  absl::Span<const Block> blocks, const PassOptions& options);

}  // namespace mlbpf
