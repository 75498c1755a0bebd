#include "symbolizer/elf/local_elf_reader.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "base/checksum.h"
#include "symbolizer/elf/demangle.h"
#include "symbolizer/elf/eh_frame.h"
#include "symbolizer/elf/elf_image.h"
#include "symbolizer/elf/go_table.h"
#include "symbolizer/elf/mips_frames.h"
#include "symbolizer/elf/symbols.h"

namespace mlbpf {
namespace {

// A clone's arguments may differ from the function's, and a split-off part is not its entry.
bool IsWholeFunction(const DefinedSymbol& symbol) {
  return symbol.type == STT_FUNC && WithoutCloneSuffix(symbol.name) == symbol.name;
}

bool HasSourceName(const DefinedSymbol& symbol, std::string_view name) {
  if (symbol.name == name) return symbol.type == STT_FUNC;
  // Demangling is slow, and a mangled name holds its first identifier, unless that is "std".
  const std::string_view identifier = name.substr(0, name.find_first_of(":<"));
  const bool possible = identifier == "std" || identifier.starts_with("operator") ||
                        symbol.name.find(identifier) != std::string_view::npos;
  return possible && IsWholeFunction(symbol) && SourceName(symbol.name) == name;
}

std::vector<ElfSymbol> FindSymbols(const ElfImage& image, const SymbolQuery& query) {
  std::vector<DefinedSymbol> defined = ReadDefinedSymbols(image);
  // Of several versions, the one that a program linked today would get comes first.
  std::ranges::stable_sort(defined, {}, &DefinedSymbol::superseded);
  const std::set<std::string_view> names(query.names.begin(), query.names.end());

  std::vector<ElfSymbol> found;
  std::set<std::pair<std::string_view, uint64_t>> seen;
  for (const DefinedSymbol& symbol : defined) {
    if (symbol.type == STT_GNU_IFUNC) continue;
    const auto add_as = [&](std::string_view name) {
      if (!seen.emplace(name, symbol.address).second) return;
      found.push_back(
          {std::string(name), symbol.address, symbol.size, symbol.type == STT_FUNC, symbol.global});
    };
    if (names.contains(symbol.name)) add_as(symbol.name);
    for (const std::string& suffix : query.suffixes) {
      if (WithoutCloneSuffix(symbol.name).ends_with(suffix)) add_as(symbol.name);
    }
    for (const std::string& name : query.source_names) {
      if (HasSourceName(symbol, name)) add_as(name);
    }
  }
  return found;
}

// A note holds three addresses (the mark, .stapsdt.base and a semaphore) and three strings.
std::vector<UsdtMark> ReadMarks(const ElfImage& image) {
  constexpr uint32_t kMarkNote = 3;
  const ElfSection* section = image.Section(".note.stapsdt");
  Elf_Data* notes = section ? elf_getdata(section->handle, nullptr) : nullptr;
  const size_t word = image.word_size();
  std::vector<UsdtMark> marks;
  GElf_Nhdr note;
  size_t name = 0;
  size_t body = 0;
  for (size_t next = 0; (next = gelf_getnote(notes, next, &note, &name, &body)) != 0;) {
    if (note.n_type != kMarkNote || note.n_descsz < 3 * word) continue;
    UsdtMark& mark = marks.emplace_back();
    memcpy(&mark.address, static_cast<const char*>(notes->d_buf) + body, word);
    size_t offset = body + 3 * word;
    for (std::string* field : {&mark.provider, &mark.name, &mark.arguments}) {
      *field = StringAt(notes, offset);
      offset += field->size() + 1;
    }
  }
  return marks;
}

// Each is known by a string among its constants. Those are in halves here, or mlbpf would pass for
// one itself.
std::string TranslatorName(const ElfImage& image) {
  constexpr uint64_t kSearchedBytes = 2 << 20;
  constexpr const char* kTranslators[][3] = {
      {"valgrind", "valgrind: You cannot run", " '%s' directly"},
      {"qemu-user", "QEMU_RESERVED", "_VA"}};
  const ElfSection* section = image.Section(".rodata");
  if (section == nullptr || image.DynamicValue(DT_SONAME)) return "";
  const std::string_view constants =
      image.bytes().substr(std::min<uint64_t>(section->header.sh_offset, image.bytes().size()),
                           std::min<uint64_t>(section->header.sh_size, kSearchedBytes));
  for (const auto& [name, first_half, second_half] : kTranslators) {
    if (constants.find(std::string(first_half) + second_half) != constants.npos) return name;
  }
  return "";
}

}  // namespace

absl::StatusOr<ElfSummary> LocalElfReader::Summarize(int fd, const SymbolQuery& query) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ElfImage> image, ElfImage::Open(fd));
  ElfSummary summary = {
      .word_size = image->word_size(),
      .machine = image->header().e_machine,
      .build_id = image->BuildId(),
      .has_interpreter = image->Segment(PT_INTERP) != nullptr,
      .written_in_go = image->Section(".go.buildinfo") != nullptr,
      .translator = TranslatorName(*image),
      .symbols = FindSymbols(*image, query),
      .marks = ReadMarks(*image),
  };
  if (summary.build_id.empty()) summary.checksum = Checksum(image->bytes());
  if (const std::optional<uint64_t> soname = image->DynamicValue(DT_SONAME)) {
    summary.soname = StringAt(image->DynamicData(DT_STRTAB, ELF_T_BYTE), *soname);
  }
  for (const GElf_Phdr& segment : image->segments()) {
    if (segment.p_type == PT_DYNAMIC) summary.dynamic_address = segment.p_vaddr;
    if (segment.p_type != PT_LOAD) continue;
    summary.segments.push_back({
        .range = {segment.p_vaddr, segment.p_vaddr + segment.p_memsz},
        .file_offset = segment.p_offset,
        .file_size = segment.p_filesz,
        .writable = (segment.p_flags & PF_W) != 0,
        .executable = (segment.p_flags & PF_X) != 0,
    });
  }
  return summary;
}

absl::StatusOr<UnwindTable> LocalElfReader::ReadUnwindTable(int fd) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ElfImage> image, ElfImage::Open(fd));
  if (image->header().e_machine == EM_MIPS) return ReadMipsFrames(*image);
  absl::StatusOr<UnwindTable> table = ReadEhFrame(*image);
  const std::optional<GoTable> go = GoTable::Find(*image);
  if (!go || image->header().e_machine != EM_X86_64) return table;
  if (!table.ok()) table = UnwindTable();
  go->AddUnwindRows(*table);
  return table;
}

absl::StatusOr<std::vector<ImportSlot>> LocalElfReader::ReadImports(int fd) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ElfImage> image, ElfImage::Open(fd));
  return ReadImportSlots(*image);
}

absl::StatusOr<std::vector<std::string>> LocalElfReader::ListFunctions(int fd) {
  ASSIGN_OR_RETURN(const std::unique_ptr<ElfImage> image, ElfImage::Open(fd));
  std::set<std::string> names;
  for (const DefinedSymbol& symbol : ReadDefinedSymbols(*image)) {
    if (IsWholeFunction(symbol)) names.insert(SourceName(symbol.name));
  }
  return std::vector(names.begin(), names.end());
}

}  // namespace mlbpf
