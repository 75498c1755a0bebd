// Ranks the roots by the bytes that they alone retain.
//
// Each block has fallen to its nearest root. If another variable's blocks point to it too, then it
// and all that was reached through it are shared, and neither variable retains them. That gives the
// roots' shares of the dominator tree in one sweep. It differs on purpose where one stale or
// backward pointer would leave a whole container without an owner: sharing does not climb up a tree
// or run along a list, and a block to which a variable points is not shared by pointers from other
// blocks.
#pragma once

#include <vector>

#include "inventory/groups.h"
#include "inventory/heap_graph.h"
#include "inventory/root_table.h"
#include "model/inventory.h"
#include "model/symbolizer.h"

namespace mlbpf {

struct FoundHolders {
  std::vector<Holder> holders;  // Largest first.
  std::vector<RootNumber>
      numbers;  // Beside them: what the arrivals of their blocks have for a root.
};

// It changes the roots of the graph's arrivals.
FoundHolders FindHolders(HeapGraph& graph, const RootTable& roots, const Groups& groups,
                         Symbolizer& symbolizer);

}  // namespace mlbpf
