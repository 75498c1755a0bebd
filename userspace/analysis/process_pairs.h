// Decides which process of one snapshot a diff compares with which of another.
#pragma once

#include <vector>

#include "analysis/matcher.h"
#include "model/snapshot.h"

namespace mlbpf {

// A service's snapshots are of separate runs only if they come from two histories.
enum class Histories { kOne, kTwo };

// Each match has at most one process on each side. Those of `after` come first, in its order.
std::vector<Match<Process>> MatchProcesses(const Snapshot& before, const Snapshot& after,
                                           Histories histories);

}  // namespace mlbpf
