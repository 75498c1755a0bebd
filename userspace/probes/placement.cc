#include "probes/placement.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "arch/processor.h"
#include "bpf/abi.h"

namespace mlbpf {
namespace {

using Flow = Instruction::Flow;

constexpr int kMaxStackMove = 4096;

// Which register's value from the function's entry each register holds.
class RegisterOrigins {
 public:
  explicit RegisterOrigins(int word_size) : arguments_(ArgumentRegisters(word_size)) {
    std::iota(origins_.begin(), origins_.end(), 0);
  }

  void Apply(const Instruction& instruction) {
    if (!instruction.writes) return;
    origins_[*instruction.writes] = instruction.copies ? origins_[*instruction.copies] : kLost;
  }

  bool Holds(std::optional<Register> reg, int argument) const {
    return reg && InRegister(argument) && origins_[*reg] == arguments_[argument - 1];
  }

  bool FrameIsIntact() const {
    return origins_[abi::kRegFp] == abi::kRegFp && origins_[abi::kRegSp] == abi::kRegSp;
  }

  std::optional<uint8_t> Operand(int argument) const {
    if (!InRegister(argument)) {
      // 32-bit MIPS leaves room on the stack for those in registers too.
      const size_t skipped = kOnMips && arguments_.size() == 4 ? 0 : arguments_.size();
      return abi::kOperandStack + int{abi::kPushedWords} + argument - 1 - skipped;
    }
    const auto holder = std::ranges::find(origins_, arguments_[argument - 1]);
    if (holder == origins_.end()) return std::nullopt;
    return abi::kOperandRegister + (holder - origins_.begin());
  }

 private:
  static constexpr Register kLost = -1;

  bool InRegister(int argument) const {
    return argument >= 1 && static_cast<size_t>(argument) <= arguments_.size();
  }

  std::vector<Register> arguments_;
  std::array<Register, abi::kRegCount> origins_;
};

std::optional<EntrySite> SiteAt(uint64_t address, int stack_moved, const RegisterOrigins& origins,
                                const EntryNeeds& needs) {
  if (!origins.FrameIsIntact() || stack_moved < 0 || stack_moved > kMaxStackMove ||
      (needs.stack_untouched && stack_moved != 0 && !kOnMips)) {
    return std::nullopt;
  }
  EntrySite site = {address, static_cast<uint16_t>(stack_moved)};
  for (const int argument : needs.arguments) {
    const std::optional<uint8_t> operand = origins.Operand(argument);
    if (!operand) return std::nullopt;
    site.operands[argument] = *operand;
  }
  return site;
}

std::set<uint64_t> JumpTargets(const std::vector<Instruction>& body) {
  std::set<uint64_t> targets;
  for (const Instruction& instruction : body) {
    if (instruction.IsDirectJump()) targets.insert(instruction.target);
  }
  return targets;
}

}  // namespace

EntrySite PlaceEntry(const Code& code, uint64_t function, const EntryNeeds& needs) {
  RegisterOrigins origins(code.word_size());
  EntrySite best = *SiteAt(function, 0, origins, needs);
  const absl::StatusOr<std::vector<Instruction>> body = DecodeFunction(code, function);
  if (!body.ok()) return best;
  const std::set<uint64_t> targets = JumpTargets(*body);

  int stack_moved = 0;
  bool tested_for_null = false;
  for (const Instruction& instruction : *body) {
    if (instruction.address < function) continue;
    if (targets.contains(instruction.address)) break;
    const std::optional<EntrySite> site = SiteAt(instruction.address, stack_moved, origins, needs);
    if (!site) break;
    // Before mid-2026 the kernel's emulation of a call crashed a program with a shadow stack.
    if (best.emulated && needs.prefers_moved_stack && instruction.flow == Flow::kCall) break;
    if (instruction.emulated) {
      best = *site;
      best.emulated = true;
      // Past a branch that only null takes, an emulated instruction is better still.
      const bool skips_null = tested_for_null && instruction.flow == Flow::kBranchIfZero;
      const bool is_first_push = stack_moved == 0 && instruction.stack_growth > 0;
      if (!skips_null && !(is_first_push && needs.prefers_moved_stack)) break;
      tested_for_null = false;
      stack_moved += instruction.stack_growth;
      continue;
    }
    // A bad pointer must be reported before it can fault.
    const auto is_dereferenced = [&](int argument) {
      return origins.Holds(instruction.dereferences, argument);
    };
    if (!instruction.understood || instruction.writes_memory || instruction.stack_from_frame ||
        std::ranges::any_of(needs.arguments, is_dereferenced)) {
      break;
    }
    tested_for_null = origins.Holds(instruction.tests, needs.null_argument);
    origins.Apply(instruction);
    stack_moved += instruction.stack_growth;
  }
  return best;
}

std::optional<EntrySite> PlaceMipsEntry(const Code& code, uint64_t function,
                                        const EntryNeeds& needs, int mips_slot) {
  const std::vector<Instruction> body =
      DecodeFunction(code, function).value_or(std::vector<Instruction>());
  const std::set<uint64_t> targets = JumpTargets(body);
  RegisterOrigins origins(code.word_size());
  int stack_moved = 0;
  bool in_delay_slot = false;
  for (const Instruction& instruction : body) {
    if (instruction.address < function) continue;
    if (instruction.address != function && targets.contains(instruction.address)) break;
    if (instruction.flow == Flow::kBranchIfZero &&
        origins.Holds(instruction.tests, needs.null_argument)) {
      in_delay_slot = true;
      continue;
    }
    const std::optional<EntrySite> site = SiteAt(instruction.address, stack_moved, origins, needs);
    if (!site || !instruction.understood) break;
    if (!std::exchange(in_delay_slot, false) && instruction.steppable && mips_slot-- == 0)
      return site;
    if (instruction.saves_link && needs.stack_untouched) break;
    origins.Apply(instruction);
    stack_moved += instruction.stack_growth;
  }
  return std::nullopt;
}

uint64_t SkipLeadingJump(const Code& code, uint64_t function) {
  const absl::StatusOr<std::vector<Instruction>> body = DecodeFunction(code, function);
  const bool only_jumps = body.ok() && body->size() == 1 && body->front().flow == Flow::kJump &&
                          StubSlot(code, body->front().target) == 0;
  return only_jumps ? body->front().target : function;
}

// Decoding a whole file would be slow, so only bytes that look like such a call are checked.
std::set<uint64_t> FindReturnAddresses(Code& code, AddressRange text,
                                       const std::set<uint64_t>& functions,
                                       const std::string& name) {
  constexpr size_t kCallBytes = 5;
  const std::string bytes = code.Bytes(text);
  std::set<uint64_t> addresses;
  for (size_t i = 0; !kOnX86 && i + 4 <= bytes.size(); i += 4) {
    const Instruction call = Decode({&bytes[i], 4}, text.start + i, code.word_size()).front();
    if (call.flow != Flow::kCall || !text.Contains(call.target)) continue;
    if ((functions.contains(call.target) || code.ImportAt(StubSlot(code, call.target)) == name) &&
        code.FunctionAt(call.end())) {
      addresses.insert(call.end());
    }
  }
  const auto is_stub = [&](uint64_t target) {
    return text.Contains(target) && target - text.start < bytes.size() &&
           absl::StrContains(bytes.substr(target - text.start, kStubBytes), "\xff\x25") &&
           code.ImportAt(StubSlot(code, target)) == name;
  };
  for (size_t i = 0; kOnX86 && i + kCallBytes <= bytes.size(); ++i) {
    const bool through_slot = bytes[i] == '\x15' && i > 0 && bytes[i - 1] == '\xff';
    if (bytes[i] != '\xe8' && !through_slot) continue;
    int32_t distance = 0;
    std::memcpy(&distance, &bytes[i + 1], sizeof distance);
    const uint64_t next = text.start + i + kCallBytes;
    const uint64_t target = next + distance;
    if (through_slot ? code.ImportAt(target) != name
                     : !functions.contains(target) && !is_stub(target)) {
      continue;
    }
    const auto body = DecodeFunction(code, next);
    if (body.ok() && std::ranges::any_of(*body, [&](const Instruction& call) {
          return call.flow == Flow::kCall && call.end() == next;
        })) {
      addresses.insert(next);
    }
  }
  return addresses;
}

}  // namespace mlbpf
