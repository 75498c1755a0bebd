// Reads the verdicts in a JSON report.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/capture.h"

namespace mlbpf::test {

// How many of a site's blocks have a verdict such as "reachable". Throws if it was not scanned.
int64_t BlocksJudged(const Json& site, const std::string& verdict);
// Definitely and indirectly lost blocks.
int64_t LostBlocks(const Json& site);
// The sites that have any.
std::vector<Json> LeakingSites(const Json& process);
// The lost blocks of all sites that have `function` in their stack, or of all sites.
int64_t LostBlocksIn(const Json& process, const std::string& function = "");
bool HasVerdicts(const Json& process);

}  // namespace mlbpf::test
