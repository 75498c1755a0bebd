// Gathers one program's raw blocks and site counts into the model's sites, blocks and totals.
//
// The counts and blocks go in first. Their stacks are looked up only by Finish, because a stack may
// still be on its way when its first block is read.
#pragma once

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "capture/record_store.h"
#include "capture/tracer.h"
#include "model/snapshot.h"
#include "session/stack_book.h"

namespace mlbpf {

class Census {
 public:
  struct Result {
    std::vector<Block> malloc_blocks;  // By address, with those that the size filter hides.
    std::vector<Block> other_blocks;
    std::vector<StackId> stacks;  // One of each site's ids.
  };

  Census(Tracer& tracer, StackBook& stacks) : tracer_(tracer), stacks_(stacks) {}

  // A later reading of a site's counts replaces an earlier one.
  void AddCounts(const std::vector<RawSite>& sites);
  // From here on a site's live amount is that of its blocks, and not what its counts leave.
  void ExpectBlocks();
  void AddBlock(const RawBlock& block);
  void AddFreed(const RawFreedBlock& freed);

  // Sets the process's sites, freed blocks and totals, all but the peak.
  Result Finish(Process& process) &&;

 private:
  struct Tally {
    RawSite counts;
    Amount blocks;
  };

  size_t TallyOf(HeapId heap, StackId stack);
  Block ToBlock(const RawBlock& block);

  Tracer& tracer_;
  StackBook& stacks_;
  bool has_blocks_ = false;
  std::vector<Tally> tallies_;
  absl::flat_hash_map<std::pair<HeapId, StackId>, size_t> positions_;
  Result result_;  // Until Finish, a block's site is a position in tallies_.
  std::vector<std::pair<FreedBlock, StackId>> freed_;
};

}  // namespace mlbpf
