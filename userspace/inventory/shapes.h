// Recognises the nodes of lists, trees and hash tables by the pointers between them.
#pragma once

#include "inventory/heap_graph.h"

namespace mlbpf {

// Gives the blocks that have no type, and that point to others of their size, the shape of a node.
// A single node says little, so all those of one size decide together.
void FindNodes(HeapGraph& graph);

}  // namespace mlbpf
