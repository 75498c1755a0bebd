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

  std::vector<Share> leaks;     // With the indirect losses that they own.
  std::vector<Share> indirect;  // Those that stand under no leak.
  std::vector<Share> possible;
  std::vector<Share> reachable;
  std::vector<Share> suppressed;
  std::vector<Share> unjudged;                        // Allocated while the scan ran.
  std::map<std::string, std::vector<Share>> unfreed;  // By heap, where no scan was made.
};

Amount Sum(std::span<const Share> shares);

}  // namespace mlbpf
