// Follows a function's code to every place where it ends.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "arch/instruction.h"
#include "base/status.h"
#include "probes/placement.h"

namespace mlbpf {

// Every way out of a function, and out of those that it jumps to within the file.
struct FunctionExits {
  std::set<uint64_t> returns;
  std::set<uint64_t> unknown_jumps;
  // Jumps through the global offset table, with the symbol: "" if it has none.
  std::map<uint64_t, std::string> import_jumps;
  bool makes_calls = false;

  std::map<uint64_t, Instruction> instructions;  // All that were decoded, by address.
  std::set<uint64_t> table_targets;              // Those to which a jump table might lead.
};

// Jumps to `covered` functions are not followed. Code whose extent the file does not give, as in a
// stripped musl, is decoded from jump to jump.
absl::StatusOr<FunctionExits> FindExits(Code& code, uint64_t function,
                                        const std::set<uint64_t>& covered);

}  // namespace mlbpf
