// What the snapshots so far say about a process or the machine: whether it grows, and where.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mlbpf {

// The values and names of these enums are stored and published: only append.
enum class Trend : uint8_t { kUnknown, kSteady, kLevelledOff, kSawtooth, kGrowing };
inline constexpr const char* kTrendNames[] = {"unknown", "steady", "levelled-off", "sawtooth",
                                              "growing"};

enum class GrowthPlace : uint8_t {
  kLostBlocks,
  kReachableBlocks,
  kLiveBlocks,  // No scan has judged them.
  kAllocator,   // Free memory that it has not given back.
  kMappings,
  kSharedMemory,
  kThreads,
  kDescriptors,
  kKernelSlab,
  kAnonymous,  // The heap or mappings: what was traced cannot tell which.
  kResource,   // A heap that the user described.
  kManagedHeap,
};
inline constexpr const char* kGrowthPlaceNames[] = {
    "lost-blocks", "reachable-blocks", "live-blocks", "allocator", "mappings", "shared-memory",
    "threads",     "descriptors",      "kernel-slab", "anonymous", "resource", "managed-heap"};

enum class Limit : uint8_t { kMachine, kCgroup };
inline constexpr const char* kLimitNames[] = {"machine", "cgroup"};

inline const char* NameOf(Trend trend) { return kTrendNames[static_cast<int>(trend)]; }
inline const char* NameOf(GrowthPlace place) { return kGrowthPlaceNames[static_cast<int>(place)]; }
inline const char* NameOf(Limit limit) { return kLimitNames[static_cast<int>(limit)]; }

struct GrowthPart {
  GrowthPlace place{};
  double bytes_per_second = 0;
  double count_per_second = 0;  // Of threads, descriptors, mappings or a resource's weight.
  std::string name;             // Of the slab cache, the resource or the runtime.

  bool operator==(const GrowthPart&) const = default;
};

struct Growth {
  Trend trend = Trend::kUnknown;  // Unknown until there are enough snapshots.

  // The rest is set only while it is growing.
  double bytes_per_second = 0;
  double observed_seconds = 0;
  std::optional<double> seconds_left;  // At this rate, until `limit` is reached.
  Limit limit = Limit::kMachine;
  std::vector<GrowthPart> parts;  // Largest first.

  bool growing() const { return trend == Trend::kGrowing; }
  bool operator==(const Growth&) const = default;
};

}  // namespace mlbpf
