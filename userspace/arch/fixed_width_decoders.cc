#include "arch/fixed_width_decoders.h"

#include <algorithm>
#include <cstring>

#include "symbolizer/elf/mips_word.h"

namespace mlbpf {
namespace {

template <typename Describe>
std::vector<Instruction> DecodeWords(absl::string_view code, uint64_t address, Describe describe) {
  std::vector<Instruction> instructions;
  for (uint32_t bits = 0; code.size() >= sizeof bits; code.remove_prefix(sizeof bits)) {
    std::memcpy(&bits, code.data(), sizeof bits);
    describe(bits, instructions.emplace_back(Instruction{.address = address, .size = sizeof bits}));
    address += sizeof bits;
  }
  return instructions;
}

int64_t SignedField(uint32_t bits, int lowest, int width) {
  return static_cast<int32_t>(bits << (32 - lowest - width)) >> (32 - width);
}

void DescribeArm64Flow(uint32_t bits, Instruction& instruction) {
  using Flow = Instruction::Flow;
  const auto go = [&](Flow flow, int lowest, int width) {
    instruction.flow = flow;
    instruction.target = instruction.address + 4 * SignedField(bits, lowest, width);
  };
  if ((bits & 0x7c000000) == 0x14000000) {  // b, bl
    go(bits >> 31 ? Flow::kCall : Flow::kJump, 0, 26);
  } else if ((bits & 0xff000010) == 0x54000000 || (bits & 0x7e000000) == 0x34000000) {
    go(Flow::kBranch, 5, 19);                      // b.cond, cbz, cbnz
  } else if ((bits & 0x7e000000) == 0x36000000) {  // tbz, tbnz
    go(Flow::kBranch, 5, 14);
  } else if ((bits & 0xff9ffc1f) == 0xd61f0000) {  // br, blr, ret
    constexpr Flow kFlows[] = {Flow::kIndirectJump, Flow::kCall, Flow::kReturn, Flow::kReturn};
    instruction.flow = kFlows[bits >> 21 & 3];
  }
  instruction.emulated = instruction.flow != Flow::kNext;
  if ((bits & 0xfffffbff) == 0xd65f0bff) {  // retaa, retab
    instruction.flow = Flow::kReturn;
    instruction.steppable = false;
  } else if ((bits & 0xffe0001f) == 0xd4200000 || bits >> 16 == 0) {  // brk, udf
    instruction.flow = Flow::kStop;
  }
}

void DescribeMipsFlow(mips::Word word, Instruction& instruction) {
  using Flow = Instruction::Flow;
  if (word.Calls()) {
    instruction.flow = Flow::kCall;
  } else if (word.function() == mips::Word::kJumpRegister) {
    instruction.flow = word.rs() == mips::kLink ? Flow::kReturn : Flow::kIndirectJump;
  } else if (word.opcode() == mips::Word::kJump) {
    instruction.flow = Flow::kJump;
    instruction.target = (instruction.end() & ~uint64_t{0xfffffff}) | (word.bits << 6 >> 4);
  } else if (word.Branches()) {
    const bool if_zero = word.opcode() == mips::Word::kBranchIfEqual && word.rt() == 0;
    instruction.flow = !if_zero ? Flow::kBranch : word.rs() ? Flow::kBranchIfZero : Flow::kJump;
    instruction.target = word.BranchTarget(instruction.address);
    if (if_zero) instruction.tests = word.rs();
  }
}

bool IsAmong(int value, std::initializer_list<int> values) {
  return std::ranges::count(values, value) > 0;
}

void DescribeMipsEffect(mips::Word word, Instruction& instruction) {
  const int opcode = word.opcode();
  instruction.understood = true;
  if (word.AddsImmediate() && word.rt() == mips::kSp && word.rs() == mips::kSp) {
    instruction.stack_growth = -word.immediate();
  } else if (IsAmong(opcode, {9, 10, 11, 12, 13, 14, 15, 25})) {  // With a constant.
    instruction.writes = word.rt();
  } else if (IsAmong(opcode, {32, 33, 35, 36, 37, 39, 55})) {  // Loads.
    instruction.writes = word.rt();
  } else if (IsAmong(opcode, {40, 41, 43, 63})) {  // Stores.
    instruction.saves_link = word.rt() == mips::kLink;
  } else if (IsAmong(word.function(),
                     {0, 2, 3, 16, 18, 33, 35, 36, 37, 38, 39, 42, 43, 45, 47, 56, 58, 60, 62})) {
    // Shifts, the halves of a product, and arithmetic that cannot trap.
    instruction.writes = word.rd();
    if (word.Moves()) instruction.copies = word.rs();
  } else if ((word.bits & 0xffe0ffff) == 0x7c00e83b) {
    // Older processors trap on this read of the thread pointer, and a step must not trap.
    instruction.writes = word.rt();
    instruction.steppable = false;
  } else {
    instruction.understood = IsAmong(word.function(), {24, 25, 28, 29});  // Multiplications.
  }
}

}  // namespace

// A stub is: adrp x16, PAGE; ldr x17, [x16, OFFSET]; add x16, x16, OFFSET; br x17.
std::vector<Instruction> DecodeArm64(absl::string_view code, uint64_t address) {
  uint64_t page = 0;
  uint64_t slot = 0;
  return DecodeWords(code, address, [&](uint32_t bits, Instruction& instruction) {
    DescribeArm64Flow(bits, instruction);
    instruction.landing_pad = true;
    if ((bits & 0xffffff3f) == 0xd503241f || bits == 0xd503201f) {  // bti, nop
      instruction.understood = true;
    } else if ((bits & 0x9f00001f) == 0x90000010) {
      page = ((instruction.address >> 12) + 4 * SignedField(bits, 5, 19) + (bits >> 29 & 3)) << 12;
    } else if ((bits & 0xffc003ff) == 0xf9400211 && page != 0) {
      slot = page + uint64_t{8} * (bits >> 10 & 0xfff);
    } else if ((bits & 0xffc003ff) != 0x91000210) {
      if (bits == 0xd61f0220) instruction.slot = slot;
      instruction.landing_pad = false;
      page = slot = 0;
    }
  });
}

std::vector<Instruction> DecodeMips(absl::string_view code, uint64_t address) {
  return DecodeWords(code, address, [](uint32_t bits, Instruction& instruction) {
    DescribeMipsFlow({bits}, instruction);
    if (instruction.flow == Instruction::Flow::kNext) DescribeMipsEffect({bits}, instruction);
  });
}

}  // namespace mlbpf
