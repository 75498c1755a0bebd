#include "symbolizer/names/split_unit.h"

#include <dwarf.h>

#include <filesystem>
#include <optional>

#include "symbolizer/names/packed_sections.h"

namespace mlbpf {
namespace {

// Reads numbers in the byte order of a file. Past the end they are 0.
class DwarfCursor {
 public:
  DwarfCursor(const ElfImage& image, std::string_view bytes, uint64_t offset = 0)
      : is_big_endian_(image.header().e_ident[EI_DATA] == ELFDATA2MSB),
        rest_(bytes.substr(std::min<uint64_t>(offset, bytes.size()))) {}

  uint64_t Fixed(int size) {
    uint64_t number = 0;
    for (int i = 0; i < std::min(size, 8); ++i)
      number |= Byte() << 8 * (is_big_endian_ ? std::min(size, 8) - 1 - i : i);
    return number;
  }

  uint64_t Leb128() {
    uint64_t number = 0;
    for (uint64_t shift = 0, byte = 0x80; (byte & 0x80) != 0 && shift < 64; shift += 7) {
      byte = Byte();
      number |= (byte & 0x7f) << shift;
    }
    return number;
  }

 private:
  uint64_t Byte() {
    if (rest_.empty()) return 0;
    const auto byte = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    return byte;
  }

  const bool is_big_endian_;
  std::string_view rest_;
};

std::string_view ContentsOf(const ElfSection* section, uint64_t offset = 0) {
  if (section == nullptr) return {};
  elf_compress(section->handle, /*type=*/0, /*flags=*/0);  // It inflates what zlib has compressed.
  const Elf_Data* data = elf_getdata(section->handle, nullptr);
  if (data == nullptr || data->d_buf == nullptr || offset > data->d_size) return {};
  return std::string_view(static_cast<const char*>(data->d_buf), data->d_size).substr(offset);
}

// For an address in .debug_addr, this is its index.
std::optional<Dwarf_Word> RawNumber(Dwarf_Die die, unsigned int name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &number) != 0) return std::nullopt;
  return number;
}

// The names of the columns of a package's index, by their numbers. Only DWARF 5 has the last.
constexpr std::pair<uint64_t, const char*> kPackedSections[] = {{1, ".debug_info.dwo"},
                                                                {3, ".debug_abbrev.dwo"},
                                                                {6, ".debug_str_offsets.dwo"},
                                                                {8, ".debug_rnglists.dwo"}};

}  // namespace

std::string SplitUnit::PathOf(Dwarf_Die unit) {
  const auto text = [&](unsigned int name) {
    Dwarf_Attribute attribute;
    const char* found = dwarf_formstring(dwarf_attr(&unit, name, &attribute));
    return std::string(found == nullptr ? "" : found);
  };
  const std::string name = text(DW_AT_dwo_name) + text(DW_AT_GNU_dwo_name);
  if (name.empty()) return "";
  return (std::filesystem::path(text(DW_AT_comp_dir)) / name).lexically_normal();
}

absl::StatusOr<std::unique_ptr<SplitUnit>> SplitUnit::Open(int fd, const ElfImage& module,
                                                           Dwarf_Die skeleton) {
  std::unique_ptr<SplitUnit> unit(new SplitUnit);
  uint64_t id = 0;
  dwarf_cu_info(skeleton.cu, &unit->version_, nullptr, nullptr, nullptr, &id, &unit->address_size_,
                &unit->offset_size_);
  ASSIGN_OR_RETURN(unit->image_, ElfImage::Open(fd));
  const ElfImage& image = *unit->image_;
  elf_cntl(image.section_view(), ELF_C_FDDONE);
  unit->inflated_ = InflateZstdSections(image);
  if (const ElfSection* index = image.Section(".debug_cu_index"))
    unit->ChooseFromPackage(*index, id);
  unit->dwarf_.reset(dwarf_begin_elf(image.section_view(), DWARF_C_READ, nullptr));

  Dwarf_CU* found = nullptr;
  for (uint64_t found_id = ~id; found_id != id;) {
    if (dwarf_get_units(unit->dwarf_.get(), found, &found, nullptr, nullptr, &unit->die_,
                        nullptr) != 0) {
      return absl::NotFoundError("it belongs to another build");
    }
    dwarf_cu_info(found, nullptr, nullptr, nullptr, nullptr, &found_id, nullptr, nullptr);
  }
  dwarf_lowpc(&skeleton, &unit->base_address_);
  const bool is_gnu = unit->version_ < 5;
  unit->addresses_ =
      ContentsOf(module.Section(".debug_addr"),
                 RawNumber(skeleton, is_gnu ? DW_AT_GNU_addr_base : DW_AT_addr_base).value_or(0));
  unit->ranges_ = is_gnu ? ContentsOf(module.Section(".debug_ranges"),
                                      RawNumber(skeleton, DW_AT_GNU_ranges_base).value_or(0))
                         : ContentsOf(image.Section(".debug_rnglists.dwo"));
  return unit;
}

// The index is a hash table from ids to rows. A row has an offset and a size for each section.
// Cutting the sections down to those makes the package look like a .dwo file.
void SplitUnit::ChooseFromPackage(const ElfSection& index, uint64_t id) {
  const std::string_view table = ContentsOf(&index);
  const auto number_at = [&](uint64_t offset, int size = 4) {
    return DwarfCursor(*image_, table, offset).Fixed(size);
  };
  constexpr uint64_t kHeaderSize = 16;
  const uint64_t columns = std::min<uint64_t>(number_at(4), table.size());
  const uint64_t rows = number_at(8);
  const uint64_t slots = std::min<uint64_t>(number_at(12), table.size());
  uint64_t slot = 0;
  while (slot < slots && number_at(kHeaderSize + 8 * slot, 8) != id) ++slot;
  const uint64_t row = slot < slots ? number_at(kHeaderSize + 8 * slots + 4 * slot) : 0;
  const uint64_t headings = kHeaderSize + 12 * slots;
  for (uint64_t column = 0; column < columns; ++column) {
    const uint64_t cell = headings + 4 * (row * columns + column);
    for (const auto& [heading, name] : kPackedSections) {
      const ElfSection* section = image_->Section(name);
      if (section == nullptr || heading != number_at(headings + 4 * column)) continue;
      const uint64_t size = row == 0 ? 0 : number_at(cell + 4 * rows * columns);
      ReplaceContents(*section, ContentsOf(section, number_at(cell)).substr(0, size));
    }
  }
  for (const char* name : {".debug_cu_index", ".debug_tu_index", ".debug_types.dwo"}) {
    const ElfSection* section = image_->Section(name);
    if (section == nullptr) continue;
    GElf_Shdr nameless = section->header;
    nameless.sh_name = 0;
    gelf_update_shdr(section->handle, &nameless);
  }
}

uint64_t SplitUnit::AddressAt(uint64_t index) const {
  return DwarfCursor(*image_, addresses_, index * address_size_).Fixed(address_size_);
}

std::vector<AddressRange> SplitUnit::RangesOf(Dwarf_Die entry) const {
  if (const std::optional<Dwarf_Word> low = RawNumber(entry, DW_AT_low_pc)) {
    const uint64_t start = AddressAt(*low);
    return {{start, start + RawNumber(entry, DW_AT_high_pc).value_or(0)}};
  }
  Dwarf_Attribute list;
  if (dwarf_attr(&entry, DW_AT_ranges, &list) == nullptr) return {};
  // libdw would look for the list in a section that it does not have, so the value is read here.
  DwarfCursor value(*image_, {reinterpret_cast<const char*>(list.valp), offset_size_});
  if (version_ < 5) return ReadOldRangeList(value.Fixed(offset_size_));
  if (list.form != DW_FORM_rnglistx) return ReadRangeList(value.Fixed(offset_size_));
  const uint64_t header_size = offset_size_ == 8 ? 20 : 12;
  DwarfCursor offsets(*image_, ranges_, header_size + value.Leb128() * offset_size_);
  return ReadRangeList(header_size + offsets.Fixed(offset_size_));
}

std::vector<AddressRange> SplitUnit::ReadRangeList(uint64_t offset) const {
  std::vector<AddressRange> ranges;
  DwarfCursor list(*image_, ranges_, offset);
  for (uint64_t base = base_address_;;) {
    const uint64_t kind = list.Fixed(1);
    const uint64_t first = list.Leb128();
    if (kind == DW_RLE_base_addressx) {
      base = AddressAt(first);
    } else if (kind == DW_RLE_startx_endx) {
      ranges.push_back({AddressAt(first), AddressAt(list.Leb128())});
    } else if (kind == DW_RLE_startx_length) {
      ranges.push_back({AddressAt(first), AddressAt(first) + list.Leb128()});
    } else if (kind == DW_RLE_offset_pair) {
      ranges.push_back({base + first, base + list.Leb128()});
    } else {
      return ranges;  // The other kinds would need relocations, which a split unit cannot have.
    }
  }
}

std::vector<AddressRange> SplitUnit::ReadOldRangeList(uint64_t offset) const {
  const uint64_t new_base = address_size_ == 4 ? UINT32_MAX : UINT64_MAX;
  std::vector<AddressRange> ranges;
  DwarfCursor list(*image_, ranges_, offset);
  for (uint64_t base = base_address_;;) {
    const uint64_t start = list.Fixed(address_size_);
    const uint64_t end = list.Fixed(address_size_);
    if (start == 0 && end == 0) return ranges;
    if (start == new_base) {
      base = end;
    } else {
      ranges.push_back({base + start, base + end});
    }
  }
}

}  // namespace mlbpf
