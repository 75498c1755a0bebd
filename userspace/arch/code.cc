#include "arch/code.h"

#include <algorithm>

#include "absl/strings/str_format.h"

namespace mlbpf {
namespace {

constexpr uint64_t kMaxFunctionBytes = 1 << 20;

}  // namespace

absl::StatusOr<std::vector<Instruction>> DecodeFunction(const Code& code, uint64_t inside) {
  const std::optional<AddressRange> range = code.FunctionAt(inside);
  const absl::Status undecodable =
      absl::FailedPreconditionError(absl::StrFormat("cannot decode the code at %#x", inside));
  if (!range || range->size() > kMaxFunctionBytes) return undecodable;
  std::vector<Instruction> body = Decode(code.Bytes(*range), range->start, code.word_size());
  const auto starts_instruction = [&](uint64_t address) {
    return std::ranges::binary_search(body, address, {}, &Instruction::address);
  };
  // Data amid the code, or a misread instruction, shows as a jump to no instruction's start.
  const auto misleads = [&](const Instruction& jump) {
    return jump.IsDirectJump() && range->Contains(jump.target) && !starts_instruction(jump.target);
  };
  if (body.empty() || body.back().end() != range->end || !starts_instruction(inside) ||
      std::ranges::any_of(body, misleads)) {
    return undecodable;
  }
  return body;
}

uint64_t StubSlot(const Code& code, uint64_t address) {
  for (const Instruction& instruction :
       Decode(code.Bytes({address, address + kStubBytes}), address, code.word_size())) {
    if (!instruction.landing_pad) return instruction.FallsThrough() ? 0 : instruction.slot;
  }
  return 0;
}

abi::Store StoreBefore(const Code& code, uint64_t address) {
  const std::optional<AddressRange> range = code.FunctionAt(address - 1);
  if (!range || range->size() > kMaxFunctionBytes) return {};
  const std::vector<Instruction> body =
      Decode(code.Bytes({range->start, address}), range->start, code.word_size());
  return !body.empty() && body.back().end() == address ? body.back().store : abi::Store{};
}

}  // namespace mlbpf
