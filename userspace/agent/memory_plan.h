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

}  // namespace mlbpf
