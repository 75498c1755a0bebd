#include "session/census.h"

#include <algorithm>

#include "analysis/replaced_blocks.h"
#include "base/huge_pages.h"

namespace mlbpf {

size_t Census::TallyOf(HeapId heap, StackId stack) {
  const auto [entry, is_new] = positions_.try_emplace({heap, stack}, tallies_.size());
  if (is_new) tallies_.push_back({{heap, stack}});
  return entry->second;
}

void Census::AddCounts(const std::vector<RawSite>& sites) {
  for (const RawSite& site : sites) {
    const size_t tally = TallyOf(site.heap, site.stack);
    tallies_[tally].counts = site;
  }
}

void Census::ExpectBlocks() {
  has_blocks_ = true;
  int64_t expected = 0;
  for (const Tally& tally : tallies_) expected += tally.counts.allocs - tally.counts.frees;
  ReserveHuge(result_.malloc_blocks, std::clamp<int64_t>(expected + expected / 16, 0, kMaxBlocks));
}

Block Census::ToBlock(const RawBlock& block) {
  const CaptureOptions& options = tracer_.options();
  const bool hidden = block.heap == kMallocHeapId &&
                      (block.size < options.min_size || block.size > options.max_size);
  return {block.address, block.size, block.born_ns,
          hidden ? kHiddenSite : static_cast<SiteId>(TallyOf(block.heap, block.stack)),
          block.thread};
}

void Census::AddBlock(const RawBlock& raw) {
  const Block block = ToBlock(raw);
  (raw.heap == kMallocHeapId ? result_.malloc_blocks : result_.other_blocks).push_back(block);
  if (block.site == kHiddenSite) return;
  tallies_[static_cast<size_t>(block.site)].blocks += {1, static_cast<int64_t>(block.size)};
}

void Census::AddFreed(const RawFreedBlock& freed) {
  const Block block = ToBlock(freed.block);
  if (block.site != kHiddenSite) freed_.push_back({{block, freed.freed_ns}, freed.free_stack});
}

Census::Result Census::Finish(Process& process) && {
  std::ranges::sort(result_.malloc_blocks, {}, &Block::address);
  for (const Block& gone : TakeOutReplaced(result_.malloc_blocks)) {
    if (gone.site == kHiddenSite) continue;
    tallies_[static_cast<size_t>(gone.site)].blocks += {-1, -static_cast<int64_t>(gone.size)};
  }

  absl::flat_hash_map<std::pair<HeapId, StackRef>, SiteId> sites;
  std::vector<SiteId> site_of_tally;
  for (const auto& [counts, blocks] : tallies_) {
    const StackRef stack = stacks_.Get(counts.stack);
    const auto [entry, is_new] =
        sites.try_emplace({counts.heap, stack}, static_cast<SiteId>(process.sites.size()));
    if (is_new) {
      process.sites.push_back({.heap = tracer_.planner().HeapName(counts.heap), .stack = stack});
      result_.stacks.push_back(counts.stack);
    }
    site_of_tally.push_back(entry->second);

    // A running process moves on while it is read. Its figures are made to agree with each other.
    const Amount live =
        has_blocks_ ? blocks
                    : Amount{std::max<int64_t>(counts.allocs - counts.frees, 0),
                             std::max<int64_t>(counts.allocated_bytes - counts.freed_bytes, 0)};
    const int64_t allocs = std::max(counts.allocs, live.blocks);
    Site& site = process.site(entry->second);
    site.allocs += allocs;
    site.frees += allocs - live.blocks;
    site.allocated_bytes += std::max(counts.allocated_bytes, live.bytes);
    site.live += live;
  }

  const auto place = [&](Block& block) {
    if (block.site != kHiddenSite) block.site = site_of_tally[static_cast<size_t>(block.site)];
  };
  std::ranges::for_each(result_.malloc_blocks, place);
  std::ranges::for_each(result_.other_blocks, place);
  for (auto& [freed, free_stack] : freed_) {
    place(freed.block);
    freed.free_stack = stacks_.Get(free_stack);
    process.freed_blocks.push_back(freed);
  }

  for (const Site& site : process.sites) {
    if (site.heap != kMallocHeap) continue;
    process.totals.allocs += site.allocs;
    process.totals.frees += site.frees;
    process.totals.allocated_bytes += site.allocated_bytes;
    process.totals.live += site.live;
  }
  return std::move(result_);
}

}  // namespace mlbpf
