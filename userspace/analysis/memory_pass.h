// One pass over a process's memory, in the order of addresses, that turns words into a graph.
#pragma once

#include <functional>
#include <vector>

#include "absl/types/span.h"
#include "analysis/pointer_graph.h"
#include "analysis/roots.h"
#include "model/memory_reader.h"

namespace mlbpf {

struct PassOptions {
  int word_size = 8;
  bool explain = false;           // Keep the steps by which each block is reached.
  bool digest = false;            // Sum up each block's contents.
  bool uses_spare_bytes = false;  // Pointers may be kept a little past a block's size.
  std::function<void(uint64_t done, uint64_t total)> progress;
};

// A word in a root that points to a block.
struct RootPointer {
  RootKind kind{};
  const std::string* name = nullptr;  // Points into the Roots.
  uint64_t address = 0;               // 0 for a held word.
  BlockNumber to = 0;
  Aim aim{};
};

struct Pass {
  PointerGraph graph;
  std::vector<RootPointer> root_pointers;  // With `explain`; the graph's steps number them.
  std::vector<uint64_t> digests;           // With `digest`; by block.
};

// `blocks` are sorted by address. Fails if any of the regions could not be read.
absl::StatusOr<Pass> ReadPointers(MemoryReader& memory, const Roots& roots,
                                  absl::Span<const Block> blocks, const PassOptions& options);

}  // namespace mlbpf
