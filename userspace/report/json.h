// The JSON report. Its field names are a contract: docs/reports.md lists them.
#pragma once

#include <span>
#include <string>

#include "analysis/summary.h"
#include "model/snapshot.h"
#include "model/watched_writes.h"
#include "report/options.h"

namespace mlbpf {

// Always ASCII. Bytes of a name that are not UTF-8 become U+FFFD.
std::string RenderJson(const Snapshot& snapshot, const ReportOptions& options = {});

std::string RenderHistoryJson(std::span<const SnapshotSummary> snapshots);
std::string RenderWritesJson(const WatchedWrites& watched);

}  // namespace mlbpf
