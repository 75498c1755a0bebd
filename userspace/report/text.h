// The report that people read: each process's verdict first, then the evidence.
#pragma once

#include <string>

#include "model/snapshot.h"
#include "report/finding_text.h"
#include "report/options.h"

namespace mlbpf {

std::string RenderText(const Snapshot& snapshot, const ReportOptions& options = {});

// One error with its stacks, to print the moment it happens. `process` needs no sites.
std::string RenderFinding(const Process& process, const Finding& finding);

// "billing (pid 4242)"
std::string ProcessTitle(const Process& process);

// "0x55d0c2a4f2a0, 72 bytes, age 1.5s, thread 4242, reachable"
std::string DescribeBlock(const Snapshot& snapshot, const Process& process, const Block& block);

}  // namespace mlbpf
