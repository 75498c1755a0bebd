#include "probes/function_exits.h"

#include <algorithm>
#include <span>
#include <vector>

#include "absl/strings/str_format.h"
#include "arch/processor.h"

namespace mlbpf {
namespace {

class ExitFinder {
 public:
  ExitFinder(Code& code, const std::set<uint64_t>& covered) : code_(code), covered_(covered) {}

  absl::StatusOr<FunctionExits> Find(uint64_t function) {
    RETURN_IF_ERROR(Enter(function));
    // The list grows on the way.
    for (size_t next = 0; next < pieces_.size(); ++next) {
      const std::vector<Instruction> piece = pieces_[next];
      for (const Instruction& instruction : piece) RETURN_IF_ERROR(Visit(instruction));
    }
    MarkTableTargets();
    return std::move(exits_);
  }

 private:
  using Flow = Instruction::Flow;

  static constexpr size_t kMaxInstructions = 1 << 18;

  // Decodes the function around `address`, or else the run of code that starts there.
  absl::Status Enter(uint64_t address) {
    if (exits_.instructions.contains(address)) return absl::OkStatus();
    std::vector<Instruction> piece;
    if (code_.FunctionAt(address)) {
      ASSIGN_OR_RETURN(piece, DecodeFunction(code_, address));
    } else {
      piece = DecodeRun(address);
      has_runs_ = true;
    }
    if (piece.empty() || exits_.instructions.size() > kMaxInstructions ||
        std::ranges::any_of(piece, [&](const Instruction& one) { return Overlaps(one); })) {
      return absl::FailedPreconditionError(
          absl::StrFormat("cannot decode the code at %#x", address));
    }
    for (const Instruction& one : piece) exits_.instructions.emplace(one.address, one);
    pieces_.push_back(std::move(piece));
    return absl::OkStatus();
  }

  // Up to the first instruction that nothing follows. Empty if some bytes are no instruction.
  std::vector<Instruction> DecodeRun(uint64_t address) const {
    constexpr uint64_t kStepBytes = 128;
    std::vector<Instruction> run;
    while (run.size() < kMaxInstructions) {
      const std::vector<Instruction> step =
          Decode(code_.Bytes({address, address + kStepBytes}), address, code_.word_size());
      if (step.empty()) break;
      for (const Instruction& instruction : step) {
        run.push_back(instruction);
        address = instruction.end();
        // Only a call that never returns is followed by the start of another function.
        if (!instruction.FallsThrough() || exits_.instructions.contains(address) ||
            code_.FunctionAt(address)) {
          return run;
        }
      }
    }
    return {};
  }

  bool Overlaps(const Instruction& instruction) const {
    const auto after = exits_.instructions.lower_bound(instruction.end());
    return after != exits_.instructions.begin() &&
           std::prev(after)->second.end() > instruction.address;
  }

  absl::Status Visit(const Instruction& instruction) {
    const uint64_t address = instruction.address;
    if (instruction.flow == Flow::kCall) exits_.makes_calls = true;
    if (instruction.flow == Flow::kReturn) {
      if (!instruction.steppable) {
        return absl::FailedPreconditionError(
            absl::StrFormat("the kernel cannot probe the return at %#x", address));
      }
      exits_.returns.insert(address);
    }
    const bool leaves = instruction.IsDirectJump() &&
                        !exits_.instructions.contains(instruction.target) &&
                        !covered_.contains(instruction.target);
    if (!leaves && instruction.flow != Flow::kIndirectJump) return absl::OkStatus();

    const uint64_t slot = leaves ? StubSlot(code_, instruction.target) : instruction.slot;
    if (slot != 0) {
      // A probe on a branch fires also when it is not taken, so there it cannot stand for a return.
      if (instruction.FallsThrough()) exits_.unknown_jumps.insert(address);
      exits_.import_jumps[address] = code_.ImportAt(slot);
    } else if (!leaves || !Enter(instruction.target).ok()) {
      exits_.unknown_jumps.insert(address);
    }
    return absl::OkStatus();
  }

  // A jump through a register is a tail call if the function has just taken its frame down.
  static bool HasJumpTable(std::span<const Instruction> piece) {
    bool has_popped = false;
    for (const Instruction& instruction : piece) {
      if (instruction.flow == Flow::kTableJump) return true;
      if (instruction.flow == Flow::kIndirectJump && !instruction.slot && !has_popped) return true;
      has_popped = instruction.flow == Flow::kNext &&
                   (has_popped || (instruction.stack_growth < 0 && instruction.writes));
    }
    return false;
  }

  // A table may lead anywhere in its function, and into the cold part that this jumps to.
  void MarkTableTargets() {
    std::set<uint64_t> reached;
    for (const std::vector<Instruction>& piece : pieces_) {
      if (!HasJumpTable(piece)) continue;
      reached.insert(piece.front().address);
      for (const Instruction& jump : piece) {
        if (jump.IsDirectJump()) reached.insert(jump.target);
      }
    }
    for (const std::vector<Instruction>& piece : pieces_) {
      const auto first = reached.lower_bound(piece.front().address);
      const bool is_reached = first != reached.end() && *first < piece.back().end();
      if (!is_reached && !(has_runs_ && !reached.empty())) continue;
      for (const Instruction& one : piece) exits_.table_targets.insert(one.address);
    }
  }

  Code& code_;
  const std::set<uint64_t>& covered_;
  FunctionExits exits_;
  std::vector<std::vector<Instruction>> pieces_;
  bool has_runs_ = false;  // Then it is not known where one function ends and the next begins.
};

}  // namespace

absl::StatusOr<FunctionExits> FindExits(Code& code, uint64_t function,
                                        const std::set<uint64_t>& covered) {
  if (kOnMips) return absl::UnimplementedError("on MIPS a return cannot be probed safely");
  return ExitFinder(code, covered).Find(function);
}

}  // namespace mlbpf
