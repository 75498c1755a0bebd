#include "symbolizer/elf/symbols.h"

#include <algorithm>
#include <span>

namespace mlbpf {
namespace {

constexpr GElf_Versym kHiddenVersion = 0x8000;

std::span<const uint32_t> Words(const Elf_Data* data) {
  if (data == nullptr) return {};
  return {static_cast<const uint32_t*>(data->d_buf), data->d_size / sizeof(uint32_t)};
}

// Only the hash tables tell where the defined dynamic symbols end.
size_t CountDynamicSymbols(const ElfImage& image) {
  const std::span<const uint32_t> classic = Words(image.DynamicData(DT_HASH, ELF_T_WORD, 8));
  if (classic.size() == 2) return classic[1];

  const std::span<const uint32_t> table = Words(image.DynamicData(DT_GNU_HASH, ELF_T_WORD));
  constexpr size_t kHeaderWords = 4;
  if (table.size() < kHeaderWords) return 0;
  const uint64_t bucket_count = table[0];
  const uint64_t first_hashed = table[1];
  const uint64_t buckets = kHeaderWords + uint64_t{table[2]} * (image.word_size() / 4);
  const uint64_t chains = buckets + bucket_count;
  if (bucket_count == 0 || chains > table.size()) return 0;
  uint64_t last = std::ranges::max(table.subspan(buckets, bucket_count));
  if (last < first_hashed) return 0;
  for (; chains + last - first_hashed < table.size(); ++last) {
    const bool ends_chain = table[chains + last - first_hashed] & 1;
    if (ends_chain) return last + 1;
  }
  return 0;
}

Elf_Data* DynamicStrings(const ElfImage& image) {
  return image.DynamicData(DT_STRTAB, ELF_T_BYTE, image.DynamicValue(DT_STRSZ).value_or(0));
}

void AppendDefined(Elf_Data* table, const Elf_Data* strings, Elf_Data* versions,
                   std::vector<DefinedSymbol>& symbols) {
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(table, i, &symbol) != nullptr; ++i) {
    const uint8_t type = GELF_ST_TYPE(symbol.st_info);
    if (type != STT_FUNC && type != STT_OBJECT && type != STT_GNU_IFUNC) continue;
    if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS) continue;
    const std::string_view name = StringAt(strings, symbol.st_name);
    if (name.empty()) continue;
    // .symtab writes the current version name@@VERSION, and an old one name@VERSION.
    const size_t at = name.find('@');
    GElf_Versym version = 0;
    gelf_getversym(versions, i, &version);
    symbols.push_back({
        .name = name.substr(0, at),
        .address = symbol.st_value,
        .size = symbol.st_size,
        .type = type,
        .global = GELF_ST_BIND(symbol.st_info) != STB_LOCAL,
        .superseded = (version & kHiddenVersion) || (at != name.npos && at == name.rfind('@')),
    });
  }
}

struct Relocation {
  uint64_t address;
  uint64_t info;
};

void AppendRelocations(const ElfImage& image, int64_t tag, int64_t size_tag, bool with_addends,
                       std::vector<Relocation>& relocations) {
  Elf_Data* table = image.DynamicData(tag, with_addends ? ELF_T_RELA : ELF_T_REL,
                                      image.DynamicValue(size_tag).value_or(0));
  if (with_addends) {
    GElf_Rela entry;
    for (int i = 0; gelf_getrela(table, i, &entry) != nullptr; ++i) {
      relocations.push_back({entry.r_offset, entry.r_info});
    }
  } else {
    GElf_Rel entry;
    for (int i = 0; gelf_getrel(table, i, &entry) != nullptr; ++i) {
      relocations.push_back({entry.r_offset, entry.r_info});
    }
  }
}

// MIPS has no relocations for them. The last symbols of the table have the last slots, in order.
std::vector<ImportSlot> ReadMipsImports(const ElfImage& image) {
  Elf_Data* table = image.DynamicData(DT_SYMTAB, ELF_T_SYM);
  uint64_t slot = image.DynamicValue(DT_MIPS_LOCAL_GOTNO).value_or(0);
  std::vector<ImportSlot> slots;
  GElf_Sym symbol;
  for (uint64_t index = image.DynamicValue(DT_MIPS_GOTSYM).value_or(0);
       index < image.DynamicValue(DT_MIPS_SYMTABNO).value_or(0) &&
       gelf_getsym(table, static_cast<int>(index), &symbol) != nullptr;
       ++index) {
    slots.push_back({image.DynamicValue(DT_PLTGOT).value_or(0) + slot++ * image.word_size(),
                     std::string(StringAt(DynamicStrings(image), symbol.st_name))});
  }
  return slots;
}

}  // namespace

std::vector<DefinedSymbol> ReadDefinedSymbols(const ElfImage& image) {
  std::vector<DefinedSymbol> symbols;
  const size_t count = CountDynamicSymbols(image);
  const size_t size = gelf_fsize(image.loader_view(), ELF_T_SYM, count, EV_CURRENT);
  AppendDefined(image.DynamicData(DT_SYMTAB, ELF_T_SYM, size), DynamicStrings(image),
                image.DynamicData(DT_VERSYM, ELF_T_HALF, count * sizeof(GElf_Versym)), symbols);
  if (const ElfSection* table = image.Section(".symtab")) {
    Elf_Scn* strings = elf_getscn(image.section_view(), table->header.sh_link);
    AppendDefined(elf_getdata(table->handle, nullptr), elf_getdata(strings, nullptr), nullptr,
                  symbols);
  }
  return symbols;
}

std::vector<DefinedSymbol> ReadSymbolTable(std::string& file) {
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_memory(file.data(), file.size()), elf_end);
  std::vector<DefinedSymbol> symbols;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_type != SHT_SYMTAB) continue;
    AppendDefined(elf_getdata(section, nullptr),
                  elf_rawdata(elf_getscn(elf.get(), header.sh_link), nullptr), nullptr, symbols);
  }
  return symbols;
}

std::vector<ImportSlot> ReadImportSlots(const ElfImage& image) {
  if (image.header().e_machine == EM_MIPS) return ReadMipsImports(image);
  std::vector<Relocation> relocations;
  AppendRelocations(image, DT_JMPREL, DT_PLTRELSZ, image.DynamicValue(DT_PLTREL) == DT_RELA,
                    relocations);
  AppendRelocations(image, DT_RELA, DT_RELASZ, true, relocations);
  AppendRelocations(image, DT_REL, DT_RELSZ, false, relocations);

  Elf_Data* table = image.DynamicData(DT_SYMTAB, ELF_T_SYM);
  const Elf_Data* strings = DynamicStrings(image);
  std::vector<ImportSlot> slots;
  for (const auto& [address, info] : relocations) {
    static_assert(R_X86_64_JUMP_SLOT == R_386_JMP_SLOT && R_X86_64_GLOB_DAT == R_386_GLOB_DAT);
    constexpr uint64_t kTypes[] = {R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_AARCH64_JUMP_SLOT,
                                   R_AARCH64_GLOB_DAT};
    if (std::ranges::count(kTypes, GELF_R_TYPE(info)) == 0) continue;
    GElf_Sym symbol;
    if (gelf_getsym(table, static_cast<int>(GELF_R_SYM(info)), &symbol) == nullptr) continue;
    slots.push_back({address, std::string(StringAt(strings, symbol.st_name))});
  }
  return slots;
}

}  // namespace mlbpf
