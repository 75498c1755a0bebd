#pragma once

#include "capture/tracer.h"

namespace mlbpf {

// Refuses a resource whose function is in none of the files seen so far, and names the nearest.
absl::Status CheckResourcesWereFound(Tracer& tracer);

}  // namespace mlbpf
