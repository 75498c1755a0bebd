#pragma once

#include <string>

#include "model/snapshot.h"

namespace mlbpf {

// A paragraph on the files that lack names or lines where the findings need them, with what to do
// about it. Empty if there is none.
std::string RenderMissingNames(const Snapshot& snapshot);

}  // namespace mlbpf
