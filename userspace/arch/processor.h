// What tracing must know about the processor that this program is built for.
#pragma once

#include <vector>

#include "absl/strings/string_view.h"
#include "arch/instruction.h"

namespace mlbpf {

enum class Processor { kX86, kArm64, kMips };

#ifdef ABI_X86
inline constexpr Processor kProcessor = Processor::kX86;
#elif defined(ABI_ARM64)
inline constexpr Processor kProcessor = Processor::kArm64;
#else
inline constexpr Processor kProcessor = Processor::kMips;
#endif
inline constexpr bool kOnX86 = kProcessor == Processor::kX86;
inline constexpr bool kOnMips = kProcessor == Processor::kMips;

// Whether the probes understand the code of a file with this EM_* number.
bool IsOwnMachine(int machine, int word_size);

// Stops at the first bytes that are no instruction.
std::vector<Instruction> Decode(absl::string_view code, uint64_t address, int word_size);

// The registers of the first arguments. The others are on the stack.
std::vector<Register> ArgumentRegisters(int word_size);
// As the assembler writes it: "rdi", "edi" or "x0".
std::optional<Register> RegisterNamed(absl::string_view name);

// The bits of a return address that are not a signature.
uint64_t CodeAddressBits();

}  // namespace mlbpf
