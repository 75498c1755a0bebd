// The counts by site of a heap whose blocks user space keeps.
#pragma once

#include <map>
#include <vector>

#include "probes/events.h"
#include "probes/record_store.h"

namespace mlbpf {

class SiteCounts {
 public:
  void CountAllocation(const RawBlock& block) { Add(block, 1, block.size); }

  // `call` has released the block or put another in its place. If it also made that block, through
  // a second wrapper, the two calls count as one.
  void CountRelease(const RawBlock& block, const FinishedCall& call) {
    if (block.thread == call.thread && block.born_ns > call.entered_ns) {
      Add(block, -1, -block.size);
    } else {
      CountRelease(block);
    }
  }
  void CountRelease(const RawBlock& block) { Remove(block, 1, block.size); }

  // A block that is cut in two counts as one more allocation, of no bytes.
  void CountCut(const RawBlock& block, uint64_t bytes, bool in_two) {
    Add(block, in_two ? 1 : 0, 0);
    Remove(block, 0, bytes);
  }

  std::vector<RawSite> Sites() const {
    std::vector<RawSite> sites;
    for (const auto& [stack, site] : sites_) {
      if (site.allocs > 0) sites.push_back(site);
    }
    return sites;
  }

 private:
  RawSite& SiteOf(const RawBlock& block) {
    return sites_.try_emplace(block.stack, RawSite{block.heap, block.stack}).first->second;
  }
  void Add(const RawBlock& block, int blocks, uint64_t bytes) {
    RawSite& site = SiteOf(block);
    site.allocs += blocks;
    site.allocated_bytes += static_cast<int64_t>(bytes);
  }
  void Remove(const RawBlock& block, int blocks, uint64_t bytes) {
    RawSite& site = SiteOf(block);
    site.frees += blocks;
    site.freed_bytes += static_cast<int64_t>(bytes);
  }

  std::map<StackId, RawSite> sites_;
};

}  // namespace mlbpf
