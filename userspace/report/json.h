// The JSON report. Its field names are a contract: docs/reports.md lists them.
#pragma once

#include <string>

#include "model/snapshot.h"
#include "report/options.h"

namespace mlbpf {

// Always ASCII. Bytes of a name that are not UTF-8 become U+FFFD.
std::string RenderJson(const Snapshot& snapshot, const ReportOptions& options = {});

}  // namespace mlbpf
