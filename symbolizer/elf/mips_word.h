// The fields of one instruction of MIPS32 or MIPS64, up to release 5.
#pragma once

#include <cstdint>

namespace mlbpf::mips {

inline constexpr int kSp = 29;
inline constexpr int kFp = 30;
inline constexpr int kLink = 31;

struct Word {
  enum Opcode {
    kSpecial = 0,
    kRegisterImmediate = 1,
    kJump = 2,
    kJumpAndLink = 3,
    kBranchIfEqual = 4,
    kAddImmediate = 9,
    kOrImmediate = 13,
    kLoadUpper = 15,
    kCoprocessor1 = 17,
    kAddImmediate64 = 25,
    kStore = 43,
    kStore64 = 63,
  };
  enum Function {
    kJumpRegister = 8,
    kJumpAndLinkRegister = 9,
    kAdd = 33,
    kSubtract = 35,
    kOr = 37,
    kAdd64 = 45,
    kSubtract64 = 47,
  };

  uint32_t bits;

  int opcode() const { return static_cast<int>(bits >> 26); }
  int rs() const { return static_cast<int>(bits >> 21 & 31); }
  int rt() const { return static_cast<int>(bits >> 16 & 31); }
  int rd() const { return static_cast<int>(bits >> 11 & 31); }
  int immediate() const { return static_cast<int16_t>(bits); }
  // -1 unless the opcode is kSpecial.
  int function() const { return opcode() == kSpecial ? static_cast<int>(bits & 63) : -1; }

  bool AddsImmediate() const { return opcode() == kAddImmediate || opcode() == kAddImmediate64; }
  bool Subtracts() const { return function() == kSubtract || function() == kSubtract64; }
  // rd = rs
  bool Moves() const {
    return rt() == 0 && (function() == kOr || function() == kAdd || function() == kAdd64);
  }
  bool Saves(int reg) const {
    return (opcode() == kStore || opcode() == kStore64) && rs() == kSp && rt() == reg;
  }
  bool Calls() const {
    return opcode() == kJumpAndLink || function() == kJumpAndLinkRegister ||
           (opcode() == kRegisterImmediate && (rt() & 28) == 16);
  }
  // To an address that is relative to its own, as `bal` does too.
  bool Branches() const {
    return (opcode() & ~19) == 4 || (opcode() == kRegisterImmediate && (rt() & 12) == 0) ||
           (opcode() == kCoprocessor1 && rs() == 8);
  }
  uint64_t BranchTarget(uint64_t address) const { return address + 4 + int64_t{immediate()} * 4; }
};

}  // namespace mlbpf::mips
