// Decodes arm64 and MIPS code in the processor's byte order. Registers have their own numbers.
#pragma once

#include <vector>

#include "absl/strings/string_view.h"
#include "arch/instruction.h"

namespace mlbpf {

// It knows where control goes, and nothing of registers.
std::vector<Instruction> DecodeArm64(absl::string_view code, uint64_t address);
// It knows what prologues are made of. A delay slot is an instruction of its own.
std::vector<Instruction> DecodeMips(absl::string_view code, uint64_t address);

}  // namespace mlbpf
