// The report that people read: each process's verdict first, then the evidence.
#pragma once

#include <string>

#include "model/snapshot.h"
#include "report/options.h"

namespace mlbpf {

std::string RenderText(const Snapshot& snapshot, const ReportOptions& options = {});

}  // namespace mlbpf
