// The snapshots of a history at a glance.
#pragma once

#include <set>
#include <span>
#include <string>

#include "analysis/summary.h"

namespace mlbpf {

// "2024-03-01 14:05:00"
std::string LocalTime(absl::Time time);

// A row for each snapshot, with its change from the row above. The counts begin anew at the
// snapshots whose numbers are in `restarts`, so those show no change.
std::string RenderHistory(std::span<const SnapshotSummary> snapshots,
                          const std::set<int64_t>& restarts = {});

// Each growing process with its growing sites, and each that ran out of memory. May be empty.
std::string RenderWhatGrows(const Snapshot& snapshot);

}  // namespace mlbpf
