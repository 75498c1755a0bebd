#include "inventory/sightings.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "inventory/groups.h"
#include "inventory/heap_graph.h"
#include "inventory/root_table.h"
#include "scan/block_index.h"

namespace mlbpf {

std::vector<Sighting> SightBlocks(const HeapGraph& graph, const Groups& groups,
                                  const std::vector<RootNumber>& holders,
                                  const std::vector<uint64_t>& addresses) {
  std::vector<Sighting> sightings(addresses.size());
  // The blocks that are new since the first pass are a second ascending run.
  size_t next = 0;
  for (BlockNumber block = 0; block < graph.blocks.size() && !addresses.empty(); ++block) {
    if (block == graph.listed) next = 0;
    const auto [address, size] = graph.blocks[block];
    while (next < addresses.size() && addresses[next] < address) ++next;
    const BlockState::Reach reach = graph.states[block].reach;
    if (next == addresses.size() || addresses[next] != address || reach == BlockState::kGone)
      continue;
    Sighting& sighting = sightings[next] = {size, groups.Of(graph, block)};
    if (holders.empty() || reach == BlockState::kUnreached) continue;
    const auto holder = std::ranges::find(holders, graph.arrivals[block].root);
    if (holder != holders.end()) sighting.holder = holder - holders.begin();
  }
  return sightings;
}

}  // namespace mlbpf
