#include "heaps/site_aggregator.h"

#include <algorithm>

#include "analysis/replaced_blocks.h"
#include "base/huge_pages.h"

namespace mlbpf {

std::optional<size_t> SiteAggregator::TallyOf(HeapId heap, StackId stack) {
  if (const auto known = positions_.find({heap, stack}); known != positions_.end()) {
    return known->second;
  }
  if (has_sites_) return std::nullopt;
  tallies_.push_back({{heap, stack}});
  return positions_[{heap, stack}] = tallies_.size() - 1;
}

void SiteAggregator::AddCounts(const std::vector<RawSite>& sites) {
  for (const RawSite& site : sites) {
    if (const auto tally = TallyOf(site.heap, site.stack)) tallies_[*tally].counts = site;
  }
}

void SiteAggregator::ExpectBlocks() {
  has_blocks_ = true;
  int64_t expected = 0;
  for (const Tally& tally : tallies_) expected += tally.counts.allocs - tally.counts.frees;
  ReserveHuge(result_.malloc_blocks, std::clamp<int64_t>(expected + expected / 16, 0, kMaxBlocks));
}

Block SiteAggregator::ToBlock(const RawBlock& block) {
  const bool is_filtered = block.heap == kMallocHeapId &&
                           (block.size < options_.min_size || block.size > options_.max_size);
  const std::optional<size_t> tally = is_filtered ? std::nullopt : TallyOf(block.heap, block.stack);
  return {block.address, block.size,
          block.born_ns, tally ? static_cast<SiteId>(*tally) : kHiddenSite,
          block.thread,  block.may_be_empty_array};
}

void SiteAggregator::AddBlock(const RawBlock& raw) {
  const Block block = ToBlock(raw);
  if (raw.heap == kMallocHeapId) result_.malloc_blocks.push_back(block);
  if (block.site == kHiddenSite) return;
  if (raw.heap != kMallocHeapId) result_.other_blocks.push_back(block);
  Tally& tally = tallies_[static_cast<size_t>(block.site)];
  tally.blocks += {1, static_cast<int64_t>(block.size)};
  tally.is_uncertain |= raw.release_may_go_unseen;
}

void SiteAggregator::AddFreed(const RawFreedBlock& freed) {
  const Block block = ToBlock(freed.block);
  if (block.site != kHiddenSite) freed_.push_back({{block, freed.freed_ns}, freed.free_stack});
}

std::vector<StackId> SiteAggregator::ListSites(const ProbePlanner& planner, StackTable& stacks,
                                               Process& process) {
  has_sites_ = true;
  std::vector<StackId> ids;
  absl::flat_hash_map<std::pair<HeapId, StackRef>, SiteId> sites;
  for (Tally& tally : tallies_) {
    const RawSite& counts = tally.counts;
    const StackRef stack = stacks.Get(counts.stack);
    const auto [entry, is_new] =
        sites.try_emplace({counts.heap, stack}, static_cast<SiteId>(process.sites.size()));
    if (is_new) {
      process.sites.push_back({.heap = planner.HeapName(counts.heap), .stack = stack});
      ids.push_back(counts.stack);
    }
    tally.site = entry->second;
  }
  for (auto& [freed, free_stack] : std::exchange(freed_, {})) {
    freed.block.site = tallies_[static_cast<size_t>(freed.block.site)].site;
    freed.free_stack = stacks.Get(free_stack);
    process.freed_blocks.push_back(freed);
  }
  return ids;
}

SiteAggregator::Result SiteAggregator::Finish(Process& process) && {
  std::ranges::sort(result_.malloc_blocks, {}, &Block::address);
  for (const Block& gone : TakeOutReplaced(result_.malloc_blocks)) {
    if (gone.site == kHiddenSite) continue;
    tallies_[static_cast<size_t>(gone.site)].blocks += {-1, -static_cast<int64_t>(gone.size)};
  }

  for (const auto& [counts, blocks, id, is_uncertain] : tallies_) {
    // A running process moves on while it is read. Its counts are made to agree with each other.
    const Amount live =
        has_blocks_ ? blocks
                    : Amount{std::max<int64_t>(counts.allocs - counts.frees, 0),
                             std::max<int64_t>(counts.allocated_bytes - counts.freed_bytes, 0)};
    const int64_t allocs = std::max(counts.allocs, live.blocks);
    Site& site = process.site(id);
    site.allocs += allocs;
    site.frees += allocs - live.blocks;
    site.allocated_bytes += std::max(counts.allocated_bytes, live.bytes);
    site.live += live;
    site.uncertain |= is_uncertain;
  }

  const auto place = [&](Block& block) {
    if (block.site != kHiddenSite) block.site = tallies_[static_cast<size_t>(block.site)].site;
  };
  std::ranges::for_each(result_.malloc_blocks, place);
  std::ranges::for_each(result_.other_blocks, place);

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
