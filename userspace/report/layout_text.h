// How a process's heaps lie in memory, in words.
#pragma once

#include <string>

#include "model/snapshot.h"
#include "report/options.h"

namespace mlbpf {

// A paragraph for each heap, each led by an empty line. Unless the user asked for layouts, only
// for a heap that is fragmented.
std::string RenderLayouts(const Process& process, const ReportOptions& options);

}  // namespace mlbpf
