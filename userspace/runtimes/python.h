// Which CPython a process runs, and where that version keeps what mlbpf reads.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/address_range.h"
#include "base/status.h"
#include "bpf/abi.h"
#include "target/code_map.h"

namespace mlbpf {

// Addresses are those in the process, unless they are said to be the file's.
struct PythonBuild {
  int minor = 0;  // Of the version.
  abi::PythonLayout layout = {};
  uint64_t type_type = 0;

  ModuleId module{};
  uint64_t bias = 0;
  std::vector<AddressRange> eval;  // The loop that runs bytecode, in the file.
};

std::vector<std::string> PythonSymbols();

// The result is kNotFound if the process has no CPython. Any other error is a note for the user.
absl::StatusOr<PythonBuild> FindPython(const std::vector<LoadedCode>& code);

// The address of the type of ints in any version of a 64-bit CPython, or 0.
uint64_t FindPythonIntType(const std::vector<LoadedCode>& code);

}  // namespace mlbpf
