// Sorts the live blocks of a process into the lists of the text report, each block into one.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "report/ranking.h"

namespace mlbpf {

// Each list is ranked.
struct SiteLists {
  SiteLists(const Process& process, SortOrder order);

  // With the indirect losses that they own. Of the sites that share a headline only the largest is
  // here, with the amount of all.
  std::vector<RankedSite> leaks;
  // All the sites that an entry of `leaks` stands for, each with its definite losses.
  std::map<SiteId, std::vector<RankedSite>> leak_sites;
  std::vector<RankedSite> indirect;  // Those that stand under no leak.
  std::vector<RankedSite> possible;
  std::vector<RankedSite> reachable;
  std::vector<RankedSite> suppressed;
  std::vector<RankedSite> unjudged;                        // Allocated while the scan ran.
  std::vector<RankedSite> touched;                         // These are of page faults.
  std::map<std::string, std::vector<RankedSite>> unfreed;  // By heap, where no scan was made.
};

Amount Sum(std::span<const RankedSite> shares);

}  // namespace mlbpf
