// Decodes x86 code. Registers are words of the kernel's pt_regs.
#pragma once

#include <vector>

#include "absl/strings/string_view.h"
#include "arch/instruction.h"

namespace mlbpf {

// Stops at the first bytes that are no instruction.
std::vector<Instruction> DecodeX86(absl::string_view code, uint64_t address, int word_size);

// "rdi" or "edi", and so on.
std::optional<Register> X86RegisterNamed(absl::string_view name);

// The registers of the first arguments. The others are on the stack.
std::vector<Register> X86ArgumentRegisters(int word_size);

}  // namespace mlbpf
