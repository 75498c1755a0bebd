// A process's mappings, with what tells a scan which of them it must read.
#pragma once

#include <vector>

#include "proc/maps.h"
#include "target/page_map.h"

namespace mlbpf {

struct MemoryArea : Mapping {
  bool may_hold_pointers = false;
  // In memory or in swap. They are counted only where the page map cannot skip.
  uint64_t written_pages = 0;
};

// As opposed to a file on a disk that is mapped shared.
bool IsSharedMemory(const Mapping& mapping);

// Null if none of the areas, which are ascending, holds the address.
const MemoryArea* FindArea(const std::vector<MemoryArea>& areas, uint64_t address);

// Ascending and disjoint.
absl::StatusOr<std::vector<MemoryArea>> ReadMemoryAreas(const ProcessDir& process,
                                                        const PageMap& page_map);

}  // namespace mlbpf
