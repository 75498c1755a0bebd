#include "report/ranking.h"

namespace mlbpf {

void Rank(std::vector<RankedSite>& shares, SortOrder order) {
  std::ranges::stable_sort(shares, std::greater(), [order](const RankedSite& share) {
    const auto [blocks, bytes] = share.amount;
    return order == SortOrder::kSize ? std::pair(bytes, blocks) : std::pair(blocks, bytes);
  });
}

std::vector<RankedSite> RankedSites(const Process& process, SortOrder order) {
  std::vector<RankedSite> shares;
  for (uint32_t i = 0; i < process.sites.size(); ++i) {
    shares.push_back({SiteId{i}, process.sites[i].live});
  }
  Rank(shares, order);
  std::ranges::stable_sort(shares, {}, [&](const RankedSite& share) {
    const std::string_view heap = process.site(share.site).heap;
    return std::pair(heap != kMallocHeap, heap);
  });
  return shares;
}

std::vector<std::vector<const Block*>> BlocksBySite(const Process& process, bool all_heaps) {
  std::vector<std::vector<const Block*>> lists(process.sites.size());
  if (!process.blocks) return lists;
  for (const Block& block : *process.blocks) {
    if (block.site != kHiddenSite && (all_heaps || process.site(block.site).heap == kFdHeap)) {
      lists[static_cast<size_t>(block.site)].push_back(&block);
    }
  }
  for (auto& list : lists) std::ranges::stable_sort(list, {}, &Block::born_ns);
  return lists;
}

}  // namespace mlbpf
