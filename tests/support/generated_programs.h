// Small programs that lose exactly one block, or none. A seed decides how each makes, passes on and
// keeps the block, in which thread, how it ends and how it is compiled.
#pragma once

#include <string>

#include "tests/support/child.h"

namespace mlbpf::test {

struct GeneratedProgram {
  bool loses = false;
  std::string summary;  // The names of the choices.
  std::string source;
  Command compiler;  // It lacks only the source's path and the output.
};

GeneratedProgram GenerateProgram(int seed);

}  // namespace mlbpf::test
