// A heap as data: which functions open and close its blocks, and in which files they are.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "allocators/traced_function.h"

namespace mlbpf {

struct HeapSpec {
  std::string name;
  std::vector<TracedFunction> functions;
  std::string library;    // If set, only files of this name are searched.
  bool built_in = false;  // Its functions are those of the C library, or an allocator's overrides.
  std::string required_symbol;  // If set, only files that define this symbol are searched.
  bool is_reported = true;      // Otherwise it is traced only for what it tells a scan.

  bool Reports(SystemCall call) const {
    return std::ranges::count(functions, call, &TracedFunction::call) > 0;
  }
};

}  // namespace mlbpf
