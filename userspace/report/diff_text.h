// What changed between snapshots, for people to read.
#pragma once

#include <span>
#include <string>

#include "analysis/diff.h"
#include "report/options.h"

namespace mlbpf {

// The processes that grew most come first. Those that did not change share one line.
std::string RenderDiff(const Diff& diff, const ReportOptions& options = {});

// A row for each snapshot, with its change from the row above.
std::string RenderHistory(std::span<const SnapshotSummary> snapshots);

// Each growing process with its growing sites, a line for each. Empty if nothing grows.
std::string RenderWhatGrows(const Snapshot& snapshot);

}  // namespace mlbpf
