// Gathers one program's raw blocks and site counts into the model's sites, blocks and totals.
//
// The counts go in first, and then their stacks are looked up. From there on it uses nothing that
// is shared, so the blocks can be added on another thread.
#pragma once

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "heaps/stack_table.h"
#include "model/snapshot.h"
#include "probes/probe_engine.h"
#include "probes/record_store.h"

namespace mlbpf {

class SiteAggregator {
 public:
  struct Result {
    std::vector<Block> malloc_blocks;  // By address, with those that the size filter hides.
    std::vector<Block> other_blocks;
  };

  explicit SiteAggregator(const ProbeOptions& options) : options_(options) {}

  // A later reading of a site's counts replaces an earlier one.
  void AddCounts(const std::vector<RawSite>& sites);
  void AddFreed(const RawFreedBlock& freed);
  // Gives the process its sites, without their counts. The result has one of each site's ids. A
  // site that is first met after this is left out, and its blocks are hidden.
  std::vector<StackId> ListSites(const ProbePlanner& planner, StackTable& stacks, Process& process);

  // From here on a site's live amount is that of its blocks, and not what its counts leave.
  void ExpectBlocks();
  void AddBlock(const RawBlock& block);
  // Adds the counts and the blocks of a heap that user space keeps.
  void AddRecords(const std::vector<RawSite>& sites, const std::vector<RawBlock>& blocks) {
    AddCounts(sites);
    for (const RawBlock& block : blocks) AddBlock(block);
  }

  // Sets the counts of the process's sites, and its totals, all but the peak.
  Result Finish(Process& process) &&;

 private:
  struct Tally {
    RawSite counts;
    Amount blocks;
    SiteId site{};
    bool is_uncertain = false;
  };

  std::optional<size_t> TallyOf(HeapId heap, StackId stack);
  Block ToBlock(const RawBlock& block);

  const ProbeOptions& options_;
  bool has_sites_ = false;
  bool has_blocks_ = false;
  std::vector<Tally> tallies_;
  absl::flat_hash_map<std::pair<HeapId, StackId>, size_t> positions_;
  Result result_;  // Until Finish, a block's site is a position in tallies_.
  std::vector<std::pair<FreedBlock, StackId>> freed_;
};

}  // namespace mlbpf
