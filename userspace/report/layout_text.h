// How a process's heaps lie in memory, in words.
#pragma once

#include <string>

#include "model/snapshot.h"
#include "report/options.h"

namespace mlbpf {

// A paragraph for each heap, each led by an empty line. Unless the user asked for layouts, only
// for a heap that is fragmented.
std::string RenderLayouts(const Process& process, const ReportOptions& options);

// "12 MiB of pages pinned by 48 KiB in 3,000 blocks from keep_label (labels.c:9)"
std::string DescribePinned(const Process& process, const PinnedPages& pinned);

}  // namespace mlbpf
