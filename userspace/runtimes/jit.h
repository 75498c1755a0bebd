// The runtimes whose frames are unwound by frame pointers and named by a perf map.
#pragma once

#include <string>

#include "model/stack.h"

namespace mlbpf {

struct Jit {
  Location (*parse_name)(const std::string& name) = nullptr;  // Of an entry in its perf map.
  bool appends_to_map = false;  // Otherwise it writes the whole map when it is asked to.
  const char* how_to_get_names = "";
};

// Each of these is in the file of its runtime.
const Jit& NodeJit();
const Jit& JavaJit();

}  // namespace mlbpf
