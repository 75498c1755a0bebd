// The few facts about an instruction that placing a probe depends on.
#pragma once

#include <cstdint>
#include <optional>

#include "bpf/abi.h"

namespace mlbpf {

// As abi.h numbers it.
using Register = int;

struct Instruction {
  enum class Flow {
    kNext,
    kCall,
    kJump,
    kBranch,
    kBranchIfZero,
    kIndirectJump,
    kTableJump,  // Known to stay within the function.
    kReturn,
  };

  uint64_t address = 0;
  uint8_t size = 0;
  Flow flow = Flow::kNext;
  uint64_t target = 0;  // Of a direct jump or branch.
  uint64_t slot = 0;    // Where an indirect jump reads its target, if that is a fixed address.

  // The kernel can carry it out in the trap. Any other is single-stepped, at many times the cost.
  bool emulated = false;
  bool landing_pad = false;  // Such as endbr, or what leads up to the jump of a PLT stub.

  // Whether the fields below tell all that it does to the general registers and the stack.
  bool understood = false;
  std::optional<Register> writes;
  std::optional<Register> copies;        // `writes` gets all of this one.
  std::optional<Register> tests;         // Compares all of this one with zero.
  std::optional<Register> dereferences;  // The base of its memory operand.
  int stack_growth = 0;
  bool saves_link = false;  // After it, a return trampoline would come too late.
  bool steppable = true;    // The kernel can run a copy of it.

  abi::Store store = {};  // If it only copies a general register or a constant to memory.

  uint64_t end() const { return address + size; }
  bool IsDirectJump() const {
    return flow == Flow::kJump || flow == Flow::kBranch || flow == Flow::kBranchIfZero;
  }
};

}  // namespace mlbpf
