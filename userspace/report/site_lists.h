// Sorts the live blocks of a process into the lists of the text report, each block into one.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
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
  std::vector<RankedSite> profiled;                        // By Go's heap profile.
  std::map<std::string, std::vector<RankedSite>> unfreed;  // By heap, where no scan was made.
};

Amount Sum(std::span<const RankedSite> shares);

// The losses of sites with the same headline are one finding, and so have the same key.
std::string CauseOf(const Process& process, SiteId id);

// The sums are ranked. Each goes by the first site that has its key. `key_of` sees each share once,
// in order.
std::vector<RankedSite> SumByKey(std::span<const RankedSite> shares, SortOrder order,
                                 absl::FunctionRef<std::string(SiteId)> key_of);

}  // namespace mlbpf
