// Goes down from each holder to the container in which most of its bytes are, and to that
// container's elements.
#pragma once

#include <vector>

#include "inventory/groups.h"
#include "inventory/heap_graph.h"
#include "inventory/root_table.h"
#include "model/inventory.h"

namespace mlbpf {

// `numbers` are beside the holders, and are what the graph's arrivals have for their roots.
void DescribeContainers(const HeapGraph& graph, const Groups& groups,
                        const std::vector<RootNumber>& numbers, std::vector<Holder>& holders);

}  // namespace mlbpf
