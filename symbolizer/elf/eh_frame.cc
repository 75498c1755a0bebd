#include "symbolizer/elf/eh_frame.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <span>
#include <utility>

namespace mlbpf {
namespace {

using Expression = std::span<const Dwarf_Op>;

// DWARF's numbers for the registers.
struct Machine {
  int word_size;
  int sp;
  int fp;
  bool has_link_register = false;
};

// Reads the encoded pointers of .eh_frame, which libdw decodes only for itself.
class PointerReader {
 public:
  PointerReader(const uint8_t* start, const uint8_t* end, uint64_t address, int word_size)
      : next_(start), end_(end), address_(address), word_size_(word_size) {}

  // 0 past the end, and for the variable-length encodings, which linkers do not accept here.
  uint64_t Read(uint8_t encoding) {
    const uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? address_ : 0;
    const int sizes[] = {word_size_, 0, 2, 4, 8, 0, 0, 0};
    const int size = sizes[encoding & 7];
    if (size == 0 || end_ - next_ < size) return 0;
    uint64_t value = 0;
    memcpy(&value, next_, size);
    next_ += size;
    address_ += size;
    const int unused = 64 - 8 * size;
    if (encoding & DW_EH_PE_signed) value = static_cast<int64_t>(value << unused) >> unused;
    return word_size_ == 4 ? static_cast<uint32_t>(base + value) : base + value;
  }

  uint8_t ReadByte() {
    if (next_ == end_) return DW_EH_PE_omit;
    ++address_;
    return *next_++;
  }

 private:
  const uint8_t* next_;
  const uint8_t* end_;
  uint64_t address_;
  int word_size_;
};

struct FrameSection {
  Elf* view = nullptr;
  Elf_Data* data = nullptr;
  uint64_t address = 0;
  size_t entries = SIZE_MAX;  // Without its section header, only this tells where it ends.
};

FrameSection FindFrameSection(const ElfImage& image) {
  const GElf_Phdr* index = image.Segment(PT_GNU_EH_FRAME);
  if (const Elf_Data* header = index ? image.DataAt(index->p_vaddr, ELF_T_BYTE, 20) : nullptr) {
    const auto* start = static_cast<const uint8_t*>(header->d_buf);
    PointerReader reader(start, start + header->d_size, index->p_vaddr, image.word_size());
    reader.ReadByte();  // The version.
    const uint8_t address_encoding = reader.ReadByte();
    const uint8_t count_encoding = reader.ReadByte();
    reader.ReadByte();  // The encoding of the search table.
    const uint64_t address = reader.Read(address_encoding);
    const uint64_t count = reader.Read(count_encoding);
    return {image.loader_view(), image.DataAt(address, ELF_T_BYTE), address,
            count == 0 ? SIZE_MAX : static_cast<size_t>(count)};
  }
  const ElfSection* section = image.Section(".eh_frame");
  if (section == nullptr) return {};
  return {image.section_view(), elf_rawdata(section->handle, nullptr), section->header.sh_addr};
}

uint8_t AddressEncoding(const Dwarf_CIE& cie, int word_size) {
  PointerReader reader(cie.augmentation_data, cie.augmentation_data + cie.augmentation_data_size, 0,
                       word_size);
  for (const char character : std::string_view(cie.augmentation)) {
    if (character == 'R') return reader.ReadByte();
    if (character == 'L') reader.ReadByte();
    if (character == 'P') reader.Read(reader.ReadByte());
  }
  return DW_EH_PE_absptr;
}

std::vector<AddressRange> ListFunctions(const ElfImage& image, const FrameSection& section) {
  std::vector<AddressRange> functions;
  std::map<Dwarf_Off, uint8_t> encodings;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off offset = 0, next = 0; functions.size() < section.entries; offset = next) {
    const int result =
        dwarf_next_cfi(image.header().e_ident, section.data, true, offset, &next, &entry);
    if (result > 0 || next <= offset) break;
    if (result < 0) continue;
    if (dwarf_cfi_cie_p(&entry)) {
      encodings[offset] = AddressEncoding(entry.cie, image.word_size());
    } else if (const auto cie = encodings.find(entry.fde.CIE_pointer); cie != encodings.end()) {
      const uint64_t position = entry.fde.start - static_cast<const uint8_t*>(section.data->d_buf);
      PointerReader reader(entry.fde.start, entry.fde.end, section.address + position,
                           image.word_size());
      const uint64_t start = reader.Read(cie->second);
      functions.push_back({start, start + reader.Read(cie->second & 0x0f)});
    }
  }
  std::erase_if(functions, [&](const AddressRange& function) {
    return std::ranges::none_of(image.segments(), [&](const GElf_Phdr& segment) {
      return (segment.p_flags & PF_X) && segment.p_vaddr <= function.start &&
             function.start < function.end && function.end <= segment.p_vaddr + segment.p_memsz;
    });
  });
  std::ranges::sort(functions);
  return functions;
}

// The offset, if `op` is that register plus an offset.
std::optional<int64_t> OffsetFrom(const Dwarf_Op& op, int reg) {
  if (op.atom == DW_OP_bregx && std::cmp_equal(op.number, reg)) return op.number2;
  if (op.atom == DW_OP_breg0 + reg) return op.number;
  return std::nullopt;
}

// Where a frame keeps one of its caller's registers.
struct Saved {
  enum { kUndefined, kUnchanged, kNearCfa, kAtFp, kElsewhere } place;
  int64_t cfa_offset = 0;
};

Saved FindSaved(Dwarf_Frame* frame, int reg, const Machine& machine) {
  Dwarf_Op storage[3];
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(frame, reg, storage, &ops, &count) != 0) return {Saved::kElsewhere};
  if (count == 0) return {ops == nullptr ? Saved::kUnchanged : Saved::kUndefined};
  if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst) {
    return {Saved::kNearCfa, static_cast<int64_t>(ops[1].number)};
  }
  // libdw starts every expression by pushing the CFA.
  const bool at_fp = count <= 2 && OffsetFrom(ops[count - 1], machine.fp) == 0;
  return {at_fp ? Saved::kAtFp : Saved::kElsewhere};
}

// Linkers write: sp + word + ((pc & 15) >= N) * word. Gives N.
std::optional<int> PltThreshold(Expression cfa, const Machine& machine) {
  const bool matches = cfa.size() == 9 && OffsetFrom(cfa[0], machine.sp) == machine.word_size &&
                       cfa[2].atom == DW_OP_lit15 && cfa[3].atom == DW_OP_and &&
                       cfa[5].atom == DW_OP_ge && cfa[7].atom == DW_OP_shl;
  return matches ? std::optional(cfa[4].atom - DW_OP_lit0) : std::nullopt;
}

UnwindRow Reduce(Dwarf_Frame* frame, const Machine& machine) {
  bool is_signal = false;
  const Saved pc = FindSaved(frame, dwarf_frame_info(frame, nullptr, nullptr, &is_signal), machine);
  if (pc.place == Saved::kUndefined) return {.rule = CfaRule::kOutermost};
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0) return {};
  const Expression cfa(ops, count);
  const bool loaded = count == 2 && cfa[1].atom == DW_OP_deref;
  const std::optional<int64_t> from_sp = OffsetFrom(cfa[0], machine.sp);
  const std::optional<int64_t> from_fp = OffsetFrom(cfa[0], machine.fp);
  if (is_signal && loaded) return MakeRow(CfaRule::kSignal, from_sp);
  // The 32-bit vdso of newer kernels says the same without an expression.
  if (const Saved sp = is_signal ? FindSaved(frame, machine.sp, machine) : Saved{};
      sp.place == Saved::kNearCfa && from_sp && !machine.has_link_register) {
    return MakeRow(CfaRule::kSignal, *from_sp + sp.cfa_offset);
  }
  const bool is_plain =
      machine.has_link_register
          ? count == 1 && (pc.place == Saved::kNearCfa || pc.place == Saved::kUnchanged)
          : pc.place == Saved::kNearCfa && pc.cfa_offset == -machine.word_size;
  if (!is_plain) return {};
  const int64_t link_offset = machine.has_link_register ? pc.cfa_offset : 0;

  const Saved fp = FindSaved(frame, machine.fp, machine);
  if (fp.place == Saved::kAtFp && loaded) return MakeRow(CfaRule::kRealigned, from_fp);
  if (fp.place == Saved::kAtFp || fp.place == Saved::kElsewhere) return {};
  if (count > 1) return MakeRow(CfaRule::kPlt, PltThreshold(cfa, machine));
  return from_sp ? MakeRow(CfaRule::kStackPointer, from_sp, fp.cfa_offset, link_offset)
                 : MakeRow(CfaRule::kFramePointer, from_fp, fp.cfa_offset, link_offset);
}

// As UnwindTable::saved_slots has them, for x86.
uint64_t FindSavedSlots(Dwarf_Frame* frame, const Machine& machine) {
  constexpr int kCalleeSaved64[] = {3, 6, 12, 13, 14, 15};
  constexpr int kCalleeSaved32[] = {3, 5, 6, 7};
  using Registers = std::span<const int>;
  uint64_t slots = 1;  // The return address.
  for (const int reg : machine.word_size == 8 ? Registers(kCalleeSaved64) : kCalleeSaved32) {
    const Saved saved = FindSaved(frame, reg, machine);
    if (saved.place == Saved::kUnchanged || saved.place == Saved::kUndefined) continue;
    const int64_t slot = -saved.cfa_offset / machine.word_size - 1;
    if (saved.place != Saved::kNearCfa || slot < 0 || slot >= 64) return kUnknownSlots;
    slots |= uint64_t{1} << slot;
  }
  return slots;
}

bool MayHoldGlibc(const ElfImage& image) {
  const std::optional<uint64_t> soname = image.DynamicValue(DT_SONAME);
  if (!soname) return image.Segment(PT_INTERP) == nullptr;
  const std::string_view name = StringAt(image.DynamicData(DT_STRTAB, ELF_T_BYTE), *soname);
  // A 32-bit program makes its system calls in the vdso.
  return name == "libc.so.6" || name == "linux-gate.so.1";
}

// `saved_slots` may be null.
void AppendFunction(Dwarf_CFI* cfi, AddressRange function, const Machine& machine,
                    std::vector<UnwindRow>& rows, uint64_t* saved_slots) {
  uint64_t address = rows.empty() ? function.start : std::max(function.start, rows.back().address);
  while (address < function.end) {
    Dwarf_Frame* found = nullptr;
    if (dwarf_cfi_addrframe(cfi, address, &found) != 0) break;
    const std::unique_ptr<Dwarf_Frame, decltype(&free)> frame(found, free);
    Dwarf_Addr end = 0;
    dwarf_frame_info(found, nullptr, &end, nullptr);
    if (end <= address) break;
    const UnwindRow row = Reduce(found, machine);
    if (saved_slots != nullptr) *saved_slots |= FindSavedSlots(found, machine);
    // A handler returns to the trampoline's first byte, and return addresses are looked up less
    // one.
    const bool needs_lead = row.rule == CfaRule::kSignal && address == function.start &&
                            address > (rows.empty() ? 0 : rows.back().address);
    AppendRow(rows, address - needs_lead, row);
    address = std::min(end, function.end);
  }
  AppendRow(rows, address, {});
}

// The dynamic loader's entry code, which calls libraries' constructors, has no call-frame
// information. Nothing calls an entry point, so a stack that gets there is whole.
void MarkEntryPoint(uint64_t entry, std::vector<UnwindRow>& rows) {
  constexpr uint64_t kEntryCodeBytes = 80;
  if (entry == 0 || entry > UINT64_MAX - kEntryCodeBytes) return;
  auto next = std::ranges::upper_bound(rows, entry, {}, &UnwindRow::address);
  if (next != rows.begin() && std::prev(next)->rule != CfaRule::kUnknown) return;
  if (next == rows.end() || next->address - entry > kEntryCodeBytes) {
    next = rows.insert(next, {.address = entry + kEntryCodeBytes});
  }
  if (next != rows.begin() && std::prev(next)->address == entry) next = rows.erase(std::prev(next));
  rows.insert(next, {.address = entry, .rule = CfaRule::kOutermost});
}

}  // namespace

absl::StatusOr<UnwindTable> ReadEhFrame(const ElfImage& image) {
  const GElf_Ehdr& header = image.header();
  const std::map<int, Machine> machines = {
      {EM_386, {4, 4, 5}}, {EM_X86_64, {8, 7, 6}}, {EM_AARCH64, {8, 31, 29, true}}};
  if (!machines.contains(header.e_machine)) {
    return absl::UnimplementedError("its code is for a processor that mlbpf does not know");
  }
  const Machine machine = machines.at(header.e_machine);
  UnwindTable table;
  const FrameSection section = FindFrameSection(image);
  if (section.data == nullptr || section.data->d_buf == nullptr) return table;
  const std::unique_ptr<Dwarf_CFI, decltype(&dwarf_cfi_end)> cfi(dwarf_getcfi_elf(section.view),
                                                                 dwarf_cfi_end);
  table.functions = ListFunctions(image, section);
  const bool wants_slots = !machine.has_link_register && MayHoldGlibc(image);
  for (const AddressRange& function : table.functions) {
    AppendFunction(cfi.get(), function, machine, table.rows,
                   wants_slots ? &table.saved_slots.emplace_back() : nullptr);
  }
  MarkEntryPoint(header.e_entry, table.rows);
  return table;
}

}  // namespace mlbpf
