#include "arch/x86_decoder.h"

#include <capstone/capstone.h>

#include <algorithm>
#include <array>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"

namespace mlbpf {
namespace {

using Flow = Instruction::Flow;

// Every name of each register, in the order of pt_regs.
constexpr std::array<std::array<const char*, 5>, abi::kRegCount> kRegisterNames = {{
    {"r15", "r15d", "r15w", "r15b"},
    {"r14", "r14d", "r14w", "r14b"},
    {"r13", "r13d", "r13w", "r13b"},
    {"r12", "r12d", "r12w", "r12b"},
    {"rbp", "ebp", "bp", "bpl"},
    {"rbx", "ebx", "bx", "bl", "bh"},
    {"r11", "r11d", "r11w", "r11b"},
    {"r10", "r10d", "r10w", "r10b"},
    {"r9", "r9d", "r9w", "r9b"},
    {"r8", "r8d", "r8w", "r8b"},
    {"rax", "eax", "ax", "al", "ah"},
    {"rcx", "ecx", "cx", "cl", "ch"},
    {"rdx", "edx", "dx", "dl", "dh"},
    {"rsi", "esi", "si", "sil"},
    {"rdi", "edi", "di", "dil"},
    {},
    {},
    {},
    {},
    {"rsp", "esp", "sp", "spl"},
}};

// These change no general register and no memory but their first operand.
constexpr x86_insn kPlain[] = {
    X86_INS_MOV,  X86_INS_MOVABS, X86_INS_MOVZX,  X86_INS_MOVSX,  X86_INS_MOVSXD, X86_INS_LEA,
    X86_INS_ADD,  X86_INS_SUB,    X86_INS_AND,    X86_INS_OR,     X86_INS_XOR,    X86_INS_SHL,
    X86_INS_SHR,  X86_INS_SAR,    X86_INS_NEG,    X86_INS_NOT,    X86_INS_PXOR,   X86_INS_XORPS,
    X86_INS_INC,  X86_INS_DEC,    X86_INS_MOVUPS, X86_INS_MOVAPS, X86_INS_MOVDQU, X86_INS_MOVDQA,
    X86_INS_MOVD, X86_INS_MOVQ};

// The low half of a conditional jump's opcode is its condition.
uint8_t ConditionOf(const cs_x86& x86) {
  const uint8_t* opcode = x86.opcode;
  if (opcode[0] >> 4 == 7) return abi::kFirstCondition + opcode[0] % 16;
  if (opcode[0] == 0x0f && opcode[1] >> 4 == 8) return abi::kFirstCondition + opcode[1] % 16;
  return abi::kAlways;
}

// Compilers add a table's entry to its address, and jump to the sum.
bool IsTableJump(const cs_insn& raw, unsigned summed) {
  constexpr uint8_t kNoTrack = 0x3e;
  const cs_x86_op& target = raw.detail->x86.operands[0];
  return raw.bytes[0] == kNoTrack || (target.type == X86_OP_REG && target.reg == summed);
}

class Describer {
 public:
  Describer(csh capstone, int word_size) : capstone_(capstone), word_size_(word_size) {}

  // Instructions must come in their order.
  Instruction Describe(const cs_insn& raw) {
    Instruction instruction = {.address = raw.address, .size = static_cast<uint8_t>(raw.size)};
    DescribeFlow(raw, instruction);
    if (instruction.flow == Flow::kNext) DescribeEffect(raw, instruction);
    if (raw.id == X86_INS_MOV) DescribeStore(raw.detail->x86, instruction);
    const cs_x86_op* operands = raw.detail->x86.operands;
    const bool sums =
        raw.id == X86_INS_ADD && operands[0].type == X86_OP_REG && operands[1].type != X86_OP_IMM;
    summed_ = sums ? operands[0].reg : X86_REG_INVALID;
    return instruction;
  }

 private:
  std::optional<Register> General(unsigned reg) const {
    static const auto kGeneral = [&] {
      std::array<std::optional<Register>, X86_REG_ENDING> general;
      for (unsigned each = 0; each < general.size(); ++each) {
        if (const char* name = cs_reg_name(capstone_, each)) general[each] = X86RegisterNamed(name);
      }
      return general;
    }();
    return reg < kGeneral.size() ? kGeneral[reg] : std::nullopt;
  }

  std::optional<Register> WholeRegister(const cs_x86_op& operand) const {
    if (operand.type != X86_OP_REG || operand.size != word_size_) return std::nullopt;
    return General(operand.reg);
  }

  void DescribeFlow(const cs_insn& raw, Instruction& instruction) const {
    const cs_x86_op& first = raw.detail->x86.operands[0];
    const bool direct = raw.detail->x86.op_count > 0 && first.type == X86_OP_IMM;
    if (raw.id == X86_INS_RET) {
      instruction.flow = Flow::kReturn;
    } else if (raw.id == X86_INS_HLT || raw.id == X86_INS_UD2 || raw.id == X86_INS_INT3) {
      instruction.flow = Flow::kStop;
    } else if (raw.id == X86_INS_CALL) {
      instruction.flow = Flow::kCall;
      instruction.emulated = direct;
      if (direct) instruction.target = first.imm;
    } else if (direct && (cs_insn_group(capstone_, &raw, CS_GRP_JUMP) ||
                          cs_insn_group(capstone_, &raw, CS_GRP_BRANCH_RELATIVE))) {
      instruction.flow = raw.id == X86_INS_JMP  ? Flow::kJump
                         : raw.id == X86_INS_JE ? Flow::kBranchIfZero
                                                : Flow::kBranch;
      instruction.target = first.imm;
      instruction.condition = ConditionOf(raw.detail->x86);
      // The kernel refuses a jump with a hint, which is a segment's prefix.
      instruction.emulated = (raw.id == X86_INS_JMP || instruction.condition != abi::kAlways) &&
                             raw.detail->x86.prefix[1] == 0;
    } else if (raw.id == X86_INS_JMP) {
      instruction.flow = IsTableJump(raw, summed_) ? Flow::kTableJump : Flow::kIndirectJump;
    }
    if ((raw.id == X86_INS_JMP || raw.id == X86_INS_CALL) && first.type == X86_OP_MEM &&
        first.mem.index == X86_REG_INVALID) {
      if (first.mem.base == X86_REG_RIP) instruction.slot = instruction.end() + first.mem.disp;
      if (first.mem.base == X86_REG_INVALID) instruction.slot = first.mem.disp;
    }
  }

  void DescribeEffect(const cs_insn& raw, Instruction& instruction) const {
    const cs_x86& x86 = raw.detail->x86;
    const cs_x86_op& first = x86.operands[0];
    const cs_x86_op& second = x86.operands[1];
    for (int i = 0; i < x86.op_count && raw.id != X86_INS_LEA && raw.id != X86_INS_NOP; ++i) {
      const cs_x86_op& operand = x86.operands[i];
      if (operand.type != X86_OP_MEM) continue;
      instruction.touches_memory = true;
      instruction.dereferences = General(operand.mem.base);
    }

    instruction.understood = true;
    if (raw.id == X86_INS_ENDBR64 || raw.id == X86_INS_ENDBR32) {
      instruction.landing_pad = true;
    } else if (raw.id == X86_INS_NOP) {
      instruction.is_nop = true;
      instruction.emulated = raw.size == 1;  // Linux 6.1 single-steps the longer ones.
    } else if (raw.id == X86_INS_TEST || raw.id == X86_INS_CMP) {
      if (raw.id == X86_INS_TEST && WholeRegister(first) == WholeRegister(second)) {
        instruction.tests = WholeRegister(first);
      }
    } else if (!DescribeStackMove(raw, instruction)) {
      DescribePlain(raw, instruction);
    }
  }

  bool DescribeStackMove(const cs_insn& raw, Instruction& instruction) const {
    const cs_x86_op& second = raw.detail->x86.operands[1];
    const std::optional<Register> first = WholeRegister(raw.detail->x86.operands[0]);
    const bool sets_sp = first == abi::kRegSp;
    if (raw.id == X86_INS_PUSH && first) {
      instruction.emulated = !sets_sp;
      instruction.stack_growth = word_size_;
    } else if (raw.id == X86_INS_POP && first) {
      instruction.writes = first;
      instruction.stack_growth = -word_size_;
    } else if (raw.id == X86_INS_LEAVE) {
      instruction.writes = abi::kRegFp;
      instruction.stack_from_frame = word_size_;
    } else if (sets_sp && second.type == X86_OP_IMM &&
               (raw.id == X86_INS_SUB || raw.id == X86_INS_ADD)) {
      const auto bytes = static_cast<int32_t>(second.imm);
      if (bytes == INT32_MIN) return false;
      instruction.stack_growth = raw.id == X86_INS_SUB ? bytes : -bytes;
    } else if (sets_sp && raw.id == X86_INS_LEA && General(second.mem.base) == abi::kRegFp &&
               second.mem.index == X86_REG_INVALID) {
      instruction.stack_from_frame = static_cast<int>(second.mem.disp);
    } else {
      return false;
    }
    return true;
  }

  void DescribePlain(const cs_insn& raw, Instruction& instruction) const {
    const cs_x86& x86 = raw.detail->x86;
    const cs_x86_op& first = x86.operands[0];
    const cs_x86_op& second = x86.operands[1];
    instruction.understood =
        x86.op_count > 0 && x86.prefix[0] != X86_PREFIX_LOCK &&
        (std::ranges::count(kPlain, raw.id) > 0 || absl::StartsWith(raw.mnemonic, "cmov"));
    if (!instruction.understood) return;
    instruction.writes_memory = first.type == X86_OP_MEM;
    if (first.type != X86_OP_REG) return;
    instruction.writes = General(first.reg);
    if (raw.id == X86_INS_MOV && WholeRegister(first)) instruction.copies = WholeRegister(second);
    const bool from_itself = second.type == X86_OP_REG && second.reg == first.reg;
    const bool from_zero = second.type == X86_OP_IMM && second.imm == 0;
    instruction.clears = first.size >= 4 && ((raw.id == X86_INS_XOR && from_itself) ||
                                             (raw.id == X86_INS_MOV && from_zero));
  }

  void DescribeStore(const cs_x86& x86, Instruction& instruction) const {
    const cs_x86_op& target = x86.operands[0];
    const cs_x86_op& source = x86.operands[1];
    if (target.type != X86_OP_MEM || target.mem.segment != X86_REG_INVALID) return;
    const auto number = [&](x86_reg reg) -> std::optional<Register> {
      if (reg == X86_REG_INVALID) return abi::kZeroRegister;
      if (reg == X86_REG_RIP) return abi::kRegPc;
      const bool second_byte =
          reg == X86_REG_AH || reg == X86_REG_BH || reg == X86_REG_CH || reg == X86_REG_DH;
      return second_byte ? std::nullopt : General(reg);
    };
    const bool constant = source.type == X86_OP_IMM;
    const std::optional<Register> from = number(constant ? X86_REG_INVALID : source.reg);
    const std::optional<Register> base = number(target.mem.base);
    const std::optional<Register> index = number(target.mem.index);
    if (!from || !base || !index) return;
    instruction.store = {target.size,
                         static_cast<uint8_t>(*from),
                         static_cast<uint8_t>(*base),
                         static_cast<uint8_t>(*index),
                         static_cast<uint32_t>(target.mem.scale),
                         target.mem.disp,
                         constant ? static_cast<uint64_t>(source.imm) : 0};
  }

  csh capstone_;
  int word_size_;
  unsigned summed_ = X86_REG_INVALID;  // The register that the last instruction added to.
};

}  // namespace

std::vector<Instruction> DecodeX86(absl::string_view code, uint64_t address, int word_size) {
  std::vector<Instruction> instructions;
  csh capstone = 0;
  if (cs_open(CS_ARCH_X86, word_size == 8 ? CS_MODE_64 : CS_MODE_32, &capstone) != CS_ERR_OK) {
    return instructions;
  }
  cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON);
  cs_insn* raw = cs_malloc(capstone);
  const absl::Cleanup close = [&] {
    cs_free(raw, 1);
    cs_close(&capstone);
  };
  Describer describer(capstone, word_size);
  const auto* bytes = reinterpret_cast<const uint8_t*>(code.data());
  size_t size = code.size();
  while (cs_disasm_iter(capstone, &bytes, &size, &address, raw)) {
    instructions.push_back(describer.Describe(*raw));
  }
  return instructions;
}

std::optional<Register> X86RegisterNamed(absl::string_view name) {
  for (Register reg = 0; reg < abi::kRegCount; ++reg) {
    for (const char* candidate : kRegisterNames[reg]) {
      if (candidate != nullptr && name == candidate) return reg;
    }
  }
  return std::nullopt;
}

std::vector<Register> X86ArgumentRegisters(int word_size) {
  std::vector<Register> registers;
  if (word_size == 4) return registers;
  for (const char* name : {"rdi", "rsi", "rdx", "rcx", "r8", "r9"}) {
    registers.push_back(*X86RegisterNamed(name));
  }
  return registers;
}

}  // namespace mlbpf
