// What changed between snapshots, for people to read.
#pragma once

#include <string>

#include "analysis/diff.h"
#include "report/options.h"

namespace mlbpf {

// Processes with problems come first, then those that grew most. Those that did not change share
// one line, and so do those of many that changed little.
std::string RenderDiff(const Diff& diff, const ReportOptions& options = {});

// The same for a log: of many processes it gives no stacks, and at most 25 lines.
std::string RenderInterval(const Diff& diff, const ReportOptions& options = {});

}  // namespace mlbpf
