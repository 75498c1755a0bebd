// One wrong release or overflow, with its stacks.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "model/snapshot.h"
#include "report/options.h"

namespace mlbpf {

// "DOUBLE FREE"
std::string FindingLabel(const MemoryError& finding);

// Those that are known, each with what happened there, such as "first freed".
std::vector<std::pair<const char*, StackRef>> StacksOf(const MemoryError& finding);

std::string FindingText(const Process& process, const MemoryError& finding,
                        const ReportOptions& options);

// One error with its stacks, to print the moment it happens. `process` needs no sites.
std::string RenderMemoryError(const Process& process, const MemoryError& finding);

}  // namespace mlbpf
