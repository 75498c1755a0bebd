#include "arch/processor.h"

#include <elf.h>
#include <sys/auxv.h>

#include <bit>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "arch/fixed_width_decoders.h"
#include "arch/x86_decoder.h"

namespace mlbpf {

bool IsOwnMachine(int machine, int word_size) {
  if (kOnX86) return machine == (word_size == 8 ? EM_X86_64 : EM_386);
  return machine == (kOnMips ? EM_MIPS : EM_AARCH64) && word_size == sizeof(void*);
}

std::vector<Instruction> Decode(absl::string_view code, uint64_t address, int word_size) {
  if constexpr (kOnX86) return DecodeX86(code, address, word_size);
  return kOnMips ? DecodeMips(code, address) : DecodeArm64(code, address);
}

std::vector<Register> ArgumentRegisters(int word_size) {
  if constexpr (kOnX86) return X86ArgumentRegisters(word_size);
  std::vector<Register> registers;
  for (int i = 0; i < word_size; ++i) registers.push_back(kOnMips ? 4 + i : i);
  return registers;
}

std::optional<Register> RegisterNamed(absl::string_view name) {
  if constexpr (kOnX86) return X86RegisterNamed(name);
  Register reg = 0;
  const bool known = absl::ConsumePrefix(&name, "x") && absl::SimpleAtoi(name, &reg) && reg >= 0 &&
                     reg < abi::kRegSp;
  return known ? std::optional(reg) : std::nullopt;
}

// The kernel puts the stack, and these bytes in it, at the top of the address space.
uint64_t CodeAddressBits() {
  if (kProcessor != Processor::kArm64) return UINT64_MAX;
  return std::bit_ceil<uint64_t>(getauxval(AT_RANDOM)) - 1;
}

}  // namespace mlbpf
