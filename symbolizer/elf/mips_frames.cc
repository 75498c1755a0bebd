#include "symbolizer/elf/mips_frames.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "symbolizer/elf/mips_word.h"
#include "symbolizer/elf/symbols.h"

namespace mlbpf {
namespace {

class MipsFrame {
 public:
  // Whether a function that has been read this far cannot go on with `word`. One with a frame
  // pointer may grow its frame anywhere, so there it is a guess.
  bool EndsBefore(mips::Word word, bool may_guess) const {
    return Growth(word) > 0 && (size_ > 0 || clears_link_) && past_prologue_ &&
           (!fp_size_ || (may_guess && has_left_));
  }

  void Read(mips::Word word) {
    const bool subtracts = word.Subtracts() && word.rd() == mips::kSp;
    const int64_t growth = subtracts ? constants_[word.rt()] : Growth(word);
    if (growth > 0 && (size_ == 0 || !past_prologue_) && !fp_size_) {
      size_ += growth;
      past_prologue_ = false;
    } else if (growth > 0 || subtracts) {
      size_varies_ = true;
    }
    if (size_ > 0 && !link_ && word.Saves(mips::kLink)) link_ = word.immediate() - size_;
    if (size_ > 0 && !fp_ && word.Saves(mips::kFp)) fp_ = word.immediate() - size_;
    if (fp_ && !fp_size_ && word.Moves() && word.rd() == mips::kFp && word.rs() == mips::kSp) {
      fp_size_ = size_;
    }
    NoteConstant(word);
    const bool leaves = word.function() == mips::Word::kJumpRegister;
    calls_ |= word.Calls();
    clears_link_ |= word.Moves() && word.rd() == mips::kLink && word.rs() == 0;
    has_left_ |= leaves && size_ > 0;
    past_prologue_ |= word.Calls() || leaves;
  }

  UnwindRow Row() const {
    // What calls without keeping its return address never returns: a program's or thread's start.
    if (!link_)
      return {.rule =
                  calls_ && (size_ > 0 || clears_link_) ? CfaRule::kOutermost : CfaRule::kUnknown};
    if (*link_ >= 0 || fp_.value_or(0) > 0 || (size_varies_ && !fp_size_)) return {};
    return fp_size_ ? MakeRow(CfaRule::kFramePointer, fp_size_, *fp_, *link_)
                    : MakeRow(CfaRule::kStackPointer, size_, fp_.value_or(0), *link_);
  }

 private:
  static int64_t Growth(mips::Word word) {
    const bool moves_sp = word.AddsImmediate() && word.rt() == mips::kSp && word.rs() == mips::kSp;
    return moves_sp ? -word.immediate() : 0;
  }

  // A frame above 32 KiB is made in two steps, the second with a register.
  void NoteConstant(mips::Word word) {
    const int64_t low = word.bits & 0xffff;
    const bool known = word.rs() == 0 || constants_[word.rs()] != 0;
    if (word.opcode() == mips::Word::kLoadUpper) {
      constants_[word.rt()] = low << 16;
    } else if (word.opcode() == mips::Word::kOrImmediate && known) {
      constants_[word.rt()] = constants_[word.rs()] | low;
    } else if (word.AddsImmediate() && word.rs() == 0) {
      constants_[word.rt()] = word.immediate();
    } else if (!word.Saves(word.rt())) {
      constants_[word.opcode() == mips::Word::kSpecial ? word.rd() : word.rt()] = 0;
    }
    constants_[0] = 0;
  }

  int64_t size_ = 0;
  std::optional<int64_t> link_, fp_;  // Where they are saved, from the CFA.
  std::optional<int64_t> fp_size_;    // The frame's size when fp was set.
  std::array<int64_t, 32> constants_{};
  bool size_varies_ = false;
  bool past_prologue_ = false;
  bool has_left_ = false;
  bool calls_ = false;
  bool clears_link_ = false;
};

// .pdr has eight words for each function, of which the first is its address.
std::vector<uint64_t> StartsInPdr(const ElfImage& image) {
  constexpr size_t kEntryBytes = 32;
  const ElfSection* section = image.Section(".pdr");
  const Elf_Data* data = section ? elf_rawdata(section->handle, nullptr) : nullptr;
  std::vector<uint64_t> starts;
  for (size_t at = 0; data && data->d_buf && at + kEntryBytes <= data->d_size; at += kEntryBytes) {
    uint32_t low = 0;
    std::memcpy(&low, static_cast<const char*>(data->d_buf) + at, sizeof low);
    // A 64-bit file has only the lower half of each address there.
    starts.push_back((image.header().e_entry & ~uint64_t{UINT32_MAX}) | low);
  }
  return starts;
}

}  // namespace

void AppendMipsFrames(std::span<const uint32_t> code, uint64_t address,
                      std::span<const uint64_t> starts, bool all_starts, UnwindTable& table) {
  MipsFrame frame;
  uint64_t start = address;
  uint64_t function = address;
  const auto finish = [&](bool is_listed) {
    if (start != address) AppendRow(table.rows, start, frame.Row());
    if (all_starts && is_listed && function != address) {
      table.functions.push_back({std::exchange(function, address), address});
    }
    frame = {};
    start = address;
  };
  auto next = starts.begin();
  for (const uint32_t bits : code) {
    while (next != starts.end() && *next < address) ++next;
    const bool is_listed = next != starts.end() && *next == address;
    if (is_listed || frame.EndsBefore({bits}, /*may_guess=*/!all_starts)) finish(is_listed);
    frame.Read({bits});
    address += sizeof bits;
  }
  finish(/*is_listed=*/true);
  AppendRow(table.rows, address, {});
}

UnwindTable ReadMipsFrames(const ElfImage& image) {
  std::vector<uint64_t> starts = StartsInPdr(image);
  const bool all_starts = !starts.empty();
  starts.push_back(image.header().e_entry);
  for (const DefinedSymbol& symbol : ReadDefinedSymbols(image)) {
    if (symbol.type == STT_FUNC) starts.push_back(symbol.address);
  }
  // Constants share the code's segment. Sections tell them apart, where the file still has some.
  for (const ElfSection& section : image.sections()) {
    if (section.header.sh_flags & SHF_ALLOC) starts.push_back(section.header.sh_addr);
  }
  std::ranges::sort(starts);
  UnwindTable table;
  for (const GElf_Phdr& segment : image.segments()) {
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X) ||
        (!table.rows.empty() && segment.p_vaddr < table.rows.back().address)) {
      continue;
    }
    const Elf_Data* code = image.DataAt(segment.p_vaddr, ELF_T_WORD, segment.p_filesz & ~3ULL);
    if (code == nullptr || code->d_size > ~segment.p_vaddr) continue;
    AppendMipsFrames({static_cast<const uint32_t*>(code->d_buf), code->d_size / 4}, segment.p_vaddr,
                     starts, all_starts, table);
  }
  return table;
}

}  // namespace mlbpf
