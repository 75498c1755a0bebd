// The order in which reports list sites and blocks.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "model/snapshot.h"
#include "report/options.h"

namespace mlbpf {

// A site, and the part of it that one list is about.
struct RankedSite {
  SiteId site{};
  Amount amount;
};

// Largest first. Ties keep their order.
void Rank(std::vector<RankedSite>& shares, SortOrder order);

// Every site with its live blocks, ranked. Heaps stay apart, since their weights do not compare.
std::vector<RankedSite> RankedSites(const Process& process, SortOrder order);

// For each site, its live blocks from the oldest. Only descriptors are listed unless `all_heaps`.
std::vector<std::vector<const Block*>> BlocksBySite(const Process& process, bool all_heaps);

}  // namespace mlbpf
