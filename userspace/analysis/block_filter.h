// Narrows a snapshot to some of its blocks, and recounts what is live from those.
#pragma once

#include <cstdint>

#include "absl/time/time.h"
#include "model/snapshot.h"

namespace mlbpf {

struct BlockFilter {
  absl::Duration older;
  uint64_t min_size = 0;  // Sizes filter the malloc heap only: the others hold weights.
  uint64_t max_size = UINT64_MAX;

  bool active() const {
    return older > absl::ZeroDuration() || min_size > 0 || max_size < UINT64_MAX;
  }
};

// A process that holds no single blocks stays as it is.
Snapshot FilterBlocks(Snapshot snapshot, const BlockFilter& filter);

absl::Duration AgeOf(const Block& block, const Snapshot& snapshot);

}  // namespace mlbpf
