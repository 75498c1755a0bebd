// All the blocks of a process with the pointers between them, as one pass saw them.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "inventory/block_table.h"
#include "inventory/root_table.h"
#include "scan/block_index.h"
#include "scan/pointer_lists.h"

namespace mlbpf {

// A pointer from a root.
struct Seed {
  BlockNumber to : 30;
  uint32_t kind : 2;  // A PointerKind.
  RootNumber root;
};

// One byte for each block.
struct BlockState {
  enum Reach : uint8_t { kGone, kUnreached, kReachable, kPossiblyLost };
  Reach reach : 2 = kGone;  // It is gone unless the pass that read the pointers saw it too.
  // Its contents show that a pointer to such a word is as good as one to its start.
  bool takes_second_word : 1 = false;
  bool takes_later_word : 1 = false;
  bool has_seed : 1 = false;
  bool is_waiting : 1 = false;  // Only a pointer into its middle has been met so far.

  bool Takes(PointerKind kind) const {
    return kind == PointerKind::kStart || (kind == PointerKind::kSecondWord && takes_second_word) ||
           (kind == PointerKind::kLaterWord && takes_later_word);
  }
};
static_assert(sizeof(BlockState) == 1);

// How a block was first reached.
struct Arrival {
  BlockNumber parent = kNoBlock;  // It has none if a root points to it.
  RootNumber root = 0;
};

struct HeapGraph {
  HeapGraph(BlockTable table, bool with_holders);

  // Follows the pointers breadth first, from one rank of roots after the other, and last those into
  // the middle of blocks. So each block falls to the nearest root.
  void Spread(const RootTable& roots);
  // Frees all but the blocks and their states.
  void ForgetPointers();

  // Those that the first pass listed are ascending. The new ones that the second pass met follow
  // them, and are ascending too. They are never lost.
  BlockTable blocks;
  const size_t listed;
  size_t room_for_new() const { return listed / 2 + (1 << 16); }
  std::vector<BlockState> states;
  PointerLists pointers;
  std::deque<Seed> seeds;

  // Spread fills the order, and with holders also the arrivals.
  bool has_holders = false;
  std::vector<Arrival> arrivals;
  std::vector<BlockNumber> order;  // Each block comes after its parent.
};

}  // namespace mlbpf
