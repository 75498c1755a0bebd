// The snapshots of a history that the web view shows, alike for a server and for an exported file.
#pragma once

#include <set>
#include <span>
#include <string>

#include "analysis/summary.h"
#include "base/status.h"
#include "model/snapshot.h"

namespace mlbpf {

using Summaries = std::span<const SnapshotSummary>;

const SnapshotSummary* NewestWithBlocks(Summaries all);
// The answer of the route `moment`, about the last of them.
std::string SnapshotInfoText(Summaries all, bool is_service);

// Adds those of the range that a graph shows.
void PickPoints(Summaries range, std::set<const SnapshotSummary*>& picked);
// `previous` is the point before, in the same list, or null.
std::string PointText(const SnapshotSummary& one, const SnapshotSummary* previous,
                      const std::string& stats);

absl::Status NotListed(const Snapshot& snapshot, const std::string& id);

}  // namespace mlbpf
