// Decodes the parts of a Python code object from their bytes, which may be anything.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtimes/python.h"

namespace mlbpf {

// The text of a str object in UTF-8. It is empty unless `object` holds all of that.
std::string DecodePythonText(const PythonBuild& build, std::string_view object);
// How many bytes a str object has, given its first 40. The result is 0 for a long one.
uint64_t PythonTextBytes(const PythonBuild& build, std::string_view start);

// The line of the instruction at `offset`, by the bytes object co_linetable. It is 0 if that is not
// known.
uint32_t PythonLineAt(const PythonBuild& build, std::string_view lines, uint32_t first_line,
                      int32_t offset);

}  // namespace mlbpf
