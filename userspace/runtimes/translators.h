// Recognises programs that translate other programs' code, as valgrind's tools and qemu-user do.
//
// They read the code that they run, so they would take a breakpoint for one of its instructions.
#pragma once

#include <string>
#include <vector>

#include "target/code_map.h"

namespace mlbpf {

// The translator's name, or "" if the process has none.
std::string FindTranslator(const std::vector<LoadedCode>& code);

}  // namespace mlbpf
