// The tables of `mlbpf top`: the processes of a snapshot, and the sites and errors of a process.
#pragma once

#include <string>
#include <vector>

#include "model/snapshot.h"

namespace mlbpf {

// kSize is the RSS of a process, and the number of a site's blocks.
enum class TopOrder { kLost, kGrowth, kLive, kSize, kName };

struct TopRow {
  std::string key;  // The same in every snapshot.
  std::string text;
  const Process* process = nullptr;
  const Site* site = nullptr;
  const MemoryError* error = nullptr;
};

extern const char kProcessHeading[];
extern const char kSiteHeading[];

// `filter` is a part of a name, in either case. A site has the names of its whole stack.
std::vector<TopRow> ProcessRows(const Snapshot& snapshot, TopOrder order,
                                const std::string& filter);
std::vector<TopRow> SiteRows(const Process& process, TopOrder order, const std::string& filter);
// All about one row of SiteRows.
std::vector<TopRow> DetailRows(const TopRow& row);

}  // namespace mlbpf
