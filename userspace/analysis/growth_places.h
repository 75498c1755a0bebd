// Says where a process's growth is, by setting what its blocks gain against what the kernel counts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/snapshot.h"

namespace mlbpf {

// What a process is measured by.
enum Gauge : uint8_t {
  kMemory,  // What the kernel cannot take back: anonymous, swapped and shared memory.
  kLiveBytes,
  kLiveBlocks,
  kHeapSize,
  kHeapUsed,
  kStackUsed,
  kStacks,
  kThreads,
  kMappingSize,
  kMappingUsed,
  kMappingCount,
  kPlacedUsed,
  kShared,
  kDescriptors,
  kGauges,
};

struct Pace {
  double per_second = 0;
  bool growing = false;  // By the trend test; otherwise the rate may be noise.
};

struct GrowthEvidence {
  Pace gauges[kGauges];
  // Bytes a second at the growing sites of the malloc heap, by what is known of their new blocks.
  std::map<GrowthPlace, double> blocks;
  // The weight a second at the growing sites of each other heap.
  std::map<std::string, double> other_heaps;
};

// Largest first. A part that explains little is left out unless it has a trend of its own.
std::vector<GrowthPart> LocateGrowth(const Process& process, const GrowthEvidence& evidence);

}  // namespace mlbpf
