#include "scan/idle_frames.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/types/span.h"
#include "bpf/abi.h"
#include "symbolizer/elf/elf_reader.h"
#include "symbolizer/elf/unwind_table.h"
#include "target/libc_symbols.h"
#include "target/object_file.h"

namespace mlbpf {
namespace {

constexpr size_t kMostIdleFrames = 16;

bool IsIn(const ObjectFile& file, const char* function, uint64_t address) {
  // Each version of a symbol has code of its own.
  return std::ranges::any_of(file.summary().symbols, [&](const ElfSymbol& symbol) {
    return address - symbol.address < symbol.size && symbol.name == function;
  });
}

bool IsInAny(const ObjectFile& file, absl::Span<const char* const> functions, uint64_t address) {
  return std::ranges::any_of(functions,
                             [&](const char* name) { return IsIn(file, name, address); });
}

void AddUnusedWords(AddressRange frame, uint64_t saved_slots, uint64_t word,
                    std::vector<AddressRange>& unused) {
  for (uint64_t address = frame.end; saved_slots != 0; saved_slots >>= 1, address -= word) {
    if (address <= frame.start) return;
    if (!(saved_slots & 1)) unused.push_back({address - word, address});
    if (saved_slots == 1) unused.push_back({frame.start, std::max(frame.start, address - word)});
  }
}

}  // namespace

IdleFrames FindIdleFrames(const CodeMap& code, int word_size, const ThreadState& thread,
                          MemoryReader& memory) {
  constexpr uint64_t kRedZoneBytes = 128;
  IdleFrames idle;
  if (thread.pc == 0) return idle;
  // A frame that is not known by name counts once a known function turns out to have called it.
  std::vector<AddressRange> pending;
  int unknown_frames = 0;
  uint64_t pc = thread.pc;
  uint64_t sp = thread.stack_pointer;
  uint64_t fp = thread.registers[abi::kRegFp];
  for (size_t depth = 0; depth < kMostIdleFrames; ++depth) {
    // Only a signal can stop a thread before an instruction that does not follow a call.
    const uint64_t inside = depth == 0 && !thread.in_system_call ? pc : pc - 1;
    const LoadedCode* loaded = code.Find(inside);
    if (loaded == nullptr || loaded->file == nullptr) break;
    const ObjectFile& file = *loaded->file;
    const bool is_vdso = file.path() == "[vdso]";
    const uint64_t address = inside - loaded->bias;
    const UnwindRow row = file.unwind_table().RowAt((depth == 0 ? pc : inside) - loaded->bias);
    const uint64_t saved_slots = file.unwind_table().SavedSlotsAt(address);
    if (saved_slots == kUnknownSlots || !(is_vdso || file.Symbol(kLibcStart)) ||
        (row.rule != CfaRule::kStackPointer && row.rule != CfaRule::kFramePointer)) {
      break;
    }
    const uint64_t cfa = (row.rule == CfaRule::kStackPointer ? sp : fp) + row.cfa_offset;
    if (cfa <= sp) break;
    AddUnusedWords({depth == 0 ? sp - kRedZoneBytes : sp, cfa}, saved_slots, word_size, pending);

    const bool ends_process = IsInAny(file, kLibcEndings, address);
    if (ends_process || IsInAny(file, kLibcWaits, address) ||
        (!loaded->executable && IsIn(file, kLibcStart, address))) {
      std::ranges::move(std::exchange(pending, {}), std::back_inserter(idle.unused));
      idle.ends_process |= ends_process;
      unknown_frames = 0;
    } else if (loaded->executable && ++unknown_frames > 1) {
      // In a static program, the second one could be an exit handler of its own.
      break;
    }
    if (row.fp_offset != 0) fp = memory.ReadWord(cfa + row.fp_offset, word_size).value_or(0);
    pc = memory.ReadWord(cfa - word_size, word_size).value_or(0);
    sp = cfa;
  }
  return idle;
}

std::vector<uint64_t> PreservedRegisters(const ThreadState& thread, int word_size) {
  // The kernel saves r15, r14, r13, r12, bp and bx first, and si and di last.
  const std::vector<uint64_t>& all = thread.registers;
  if (word_size == 4) return {all[4], all[5], all[13], all[14]};
  return {all.begin(), all.begin() + 6};
}

}  // namespace mlbpf
