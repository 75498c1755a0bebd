// Which snapshots a full history gives up first.
#pragma once

#include <span>
#include <vector>

#include "analysis/summary.h"

namespace mlbpf {

// The numbers of all that may go, in the order in which they should. Named snapshots and the newest
// never go. Landmarks go only after all others: one for each minute of the last hour, each hour of
// the last week and each earlier day, and the end of each trace. The oldest goes last. Among
// equals, the next to go leaves the smallest gap for its age.
std::vector<int64_t> ThinningOrder(std::span<const SnapshotSummary> snapshots);

}  // namespace mlbpf
