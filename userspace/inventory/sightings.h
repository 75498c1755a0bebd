// Says what a walk found at given addresses, such as those that a window has recorded.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "inventory/groups.h"
#include "inventory/heap_graph.h"
#include "inventory/root_table.h"

namespace mlbpf {

struct Sighting {
  uint64_t size = 0;  // It is 0 if no block starts there.
  uint32_t group = 0;
  std::optional<uint32_t> holder;  // These are positions in the inventory.
  bool is_lost = false;
};

// The result is beside `addresses`, which are ascending. It calls nothing lost.
std::vector<Sighting> SightBlocks(const HeapGraph& graph, const Groups& groups,
                                  const std::vector<RootNumber>& holders,
                                  const std::vector<uint64_t>& addresses);

}  // namespace mlbpf
