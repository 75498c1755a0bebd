#pragma once

#include <string>

#include "capture/tracer.h"

namespace mlbpf {

// Refuses a resource whose function is in none of the files seen so far, and names the nearest.
absl::Status CheckResourcesWereFound(Tracer& tracer);

// While it does, a handle that looks as if it was never opened proves nothing.
bool LacksAnOpenFunction(Tracer& tracer, const std::string& heap_name);

}  // namespace mlbpf
