// Sums the blocks of a graph up in groups, and decides which of their losses are certain.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "inventory/block_table.h"
#include "inventory/heap_graph.h"
#include "model/block.h"
#include "model/inventory.h"
#include "scan/block_index.h"
#include "scan/reachability.h"

namespace mlbpf {

struct Groups {
  std::vector<BlockGroup>
      groups;  // Largest first. All that no root reached counts as reachable so far.
  std::vector<uint32_t> by_kind;  // Positions among them.
  std::vector<Shape> shapes;      // Beside them.

  uint32_t Of(const HeapGraph& graph, BlockNumber block) const {
    return by_kind[graph.blocks.KindNumber(block)];
  }
};

// `type_names` are by the numbers of a TypeFinder. The graph must have been spread.
Groups GroupBlocks(const HeapGraph& graph, const std::vector<std::string>& type_names);

// Moves the suspects, whose sites are positions of groups, to their verdicts. `unread_registers`
// could explain that many separately lost blocks of each group.
void RecordLosses(const std::vector<Block>& suspects, const ScanVerdicts& verdicts,
                  int64_t unread_registers, std::vector<BlockGroup>& groups);

}  // namespace mlbpf
