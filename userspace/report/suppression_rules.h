// What --gen-suppressions prints.
#pragma once

#include <string>

#include "model/snapshot.h"

namespace mlbpf {

// A suppression file with one rule for each place that lost blocks and is not yet suppressed. A
// rule names the first frame above the allocator's wrappers: its function or, failing that, its
// module.
std::string RenderSuppressions(const Snapshot& snapshot);

}  // namespace mlbpf
