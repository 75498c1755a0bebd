// Shares out --memory among everything that can grow.
#pragma once

#include <cstdint>

#include "collector/options.h"

namespace mlbpf {

inline constexpr int64_t kUsualAgentMemory = 16 << 20;
inline constexpr int64_t kLeastAgentMemory = 8 << 20;
inline constexpr int64_t kMostAgentMemory = 1 << 30;

// Sets the limits, and gives the bytes that are left for the buffer of snapshots.
size_t PlanMemory(int64_t bytes, CollectorOptions& options);

// Gives back the pages of its own code and constants. The plan leaves room for those that are in
// use, but not for all that its start and the placing of probes have touched. Any that is needed
// again comes back from its file.
void ReleaseIdleCode();

}  // namespace mlbpf
