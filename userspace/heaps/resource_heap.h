// The heaps that --resource describes. The probes' maps keep their handles.
#pragma once

#include <string>

#include "probes/probe_engine.h"

namespace mlbpf {

// Refuses a resource whose function is in none of the files seen so far, and names the nearest.
absl::Status CheckResourcesWereFound(ProbeEngine& engine);

}  // namespace mlbpf
