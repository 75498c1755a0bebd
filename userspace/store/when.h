// How a user picks one snapshot of a history: "first", "last", a number, a name, or an age such as
// "-1h", which means the snapshot nearest to that long before the last.
#pragma once

#include <span>
#include <string>

#include "analysis/summary.h"
#include "base/status.h"

namespace mlbpf {

absl::StatusOr<int64_t> ResolveWhen(const std::string& when,
                                    std::span<const SnapshotSummary> snapshots);

}  // namespace mlbpf
