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
    kStop,  // It faults, so that nothing after it is run.
  };

  uint64_t address = 0;
  uint8_t size = 0;
  Flow flow = Flow::kNext;
  uint64_t target = 0;  // Of a direct jump, branch or call.
  uint64_t slot = 0;    // Where an indirect one reads its target, if that is a fixed address.
  uint8_t condition = abi::kAlways;  // Of a branch on x86 that depends only on the flags.

  // The kernel can carry it out in the trap. Any other is single-stepped, at many times the cost.
  bool emulated = false;
  bool landing_pad = false;  // Such as endbr, or what leads up to the jump of a PLT stub.
  bool is_nop = false;

  // Whether the fields below tell all that it does to the general registers and the stack.
  bool understood = false;
  std::optional<Register> writes;
  std::optional<Register> copies;        // `writes` gets all of this one.
  std::optional<Register> tests;         // Compares all of this one with zero.
  std::optional<Register> dereferences;  // The base of its memory operand.
  bool clears = false;                   // `writes` becomes zero.
  bool touches_memory = false;           // Through an operand, and so not by a push or a pop.
  bool writes_memory = false;
  int stack_growth = 0;
  std::optional<int> stack_from_frame;  // The stack pointer becomes the frame pointer plus this.
  bool saves_link = false;              // After it, a return trampoline would come too late.
  bool steppable = true;                // The kernel can run a copy of it.

  abi::Store store = {};  // If it only copies a general register or a constant to memory.

  uint64_t end() const { return address + size; }
  bool IsDirectJump() const {
    return flow == Flow::kJump || flow == Flow::kBranch || flow == Flow::kBranchIfZero;
  }
  bool FallsThrough() const {
    return flow == Flow::kNext || flow == Flow::kCall || flow == Flow::kBranch ||
           flow == Flow::kBranchIfZero;
  }
};

}  // namespace mlbpf
