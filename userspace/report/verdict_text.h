// The first lines of a process's report: its verdict, and what limits that.
#pragma once

#include <string>

#include "analysis/outcome.h"
#include "report/site_lists.h"

namespace mlbpf {

std::string RenderVerdict(const Process& process, const Outcome& outcome, const SiteLists& lists);

}  // namespace mlbpf
