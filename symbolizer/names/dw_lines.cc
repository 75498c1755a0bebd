#include "symbolizer/names/dw_lines.h"

#include <dwarf.h>
#include <sys/mman.h>

#include <algorithm>

#include "symbolizer/names/packed_sections.h"

namespace mlbpf {
namespace {

constexpr int kMaxNesting = 256;

// libdw inflates every section that it knows when it opens a file. These say nothing about names.
void HideUnusedSections(const ElfImage& image) {
  for (const char* name : {".debug_aranges", ".debug_frame", ".debug_loc", ".debug_loclists",
                           ".debug_macinfo", ".debug_macro", ".debug_pubnames"}) {
    const ElfSection* section = image.Section(name);
    if (section == nullptr) continue;
    GElf_Shdr header = section->header;
    header.sh_type = SHT_NOBITS;
    gelf_update_shdr(section->handle, &header);
  }
}

Dwarf* OpenDwarf(const ElfImage* image, std::list<std::string>& inflated) {
  if (image == nullptr || image->section_view() == nullptr) return nullptr;
  HideUnusedSections(*image);
  inflated.splice(inflated.end(), InflateZstdSections(*image));
  return dwarf_begin_elf(image->section_view(), DWARF_C_READ, nullptr);
}

std::string Text(Dwarf_Die& die, unsigned int name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text == nullptr ? "" : text;
}

Dwarf_Word Number(Dwarf_Die& die, unsigned int name, Dwarf_Word otherwise) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  return dwarf_formudata(dwarf_attr(&die, name, &attribute), &number) == 0 ? number : otherwise;
}

std::string FunctionName(Dwarf_Die& function) {
  for (const unsigned int attribute : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    if (std::string name = Text(function, attribute); !name.empty()) return name;
  }
  return "";
}

// libdw has put the unit's directory before the files that lie right in it, but not before others.
std::string FullPath(Dwarf_Die& unit, const char* file) {
  if (file == nullptr) return "";
  const std::string_view path = file;
  const std::string directory = Text(unit, DW_AT_comp_dir);
  const bool complete =
      path.starts_with('/') || directory.empty() || path.starts_with(directory + "/");
  return complete ? file : directory + "/" + file;
}

Location CallSite(Dwarf_Die& unit, Dwarf_Die& inlined) {
  Dwarf_Files* files = nullptr;
  dwarf_getsrcfiles(&unit, &files, nullptr);
  const Dwarf_Word file = Number(inlined, DW_AT_call_file, UINT64_MAX);
  return {.file = FullPath(unit, dwarf_filesrc(files, file, nullptr, nullptr)),
          .line = static_cast<uint32_t>(Number(inlined, DW_AT_call_line, 0))};
}

std::vector<AddressRange> CodeOf(Dwarf_Die die, const SplitUnit* split) {
  if (split != nullptr) return split->RangesOf(die);
  std::vector<AddressRange> ranges;
  Dwarf_Addr base = 0;
  AddressRange range;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &range.start, &range.end)) > 0;)
    ranges.push_back(range);
  return ranges;
}

// Extends `chain` with the inlined calls below `scope` that hold the address, outermost first.
bool AppendInlined(Dwarf_Die scope, const SplitUnit* split, uint64_t address, int depth,
                   std::vector<Dwarf_Die>& chain) {
  const auto holds = [&](const AddressRange& range) { return range.Contains(address); };
  Dwarf_Die child;
  if (depth == kMaxNesting || dwarf_child(&scope, &child) != 0) return false;
  do {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_inlined_subroutine && std::ranges::any_of(CodeOf(child, split), holds)) {
      chain.push_back(child);
      AppendInlined(child, split, address, depth + 1, chain);
      return true;
    }
    // gcc leaves some blocks without ranges.
    if (tag == DW_TAG_lexical_block && AppendInlined(child, split, address, depth + 1, chain))
      return true;
  } while (dwarf_siblingof(&child, &child) == 0);
  return false;
}

}  // namespace

DwLines::DwLines(const ElfImage& image, const ElfImage* shared)
    : image_(image),
      shared_(OpenDwarf(shared, inflated_), dwarf_end),
      dwarf_(OpenDwarf(&image, inflated_), dwarf_end) {
  if (dwarf_ == nullptr) return;
  if (shared_ != nullptr) dwarf_setalt(dwarf_.get(), shared_.get());
  // .debug_aranges would be quicker, but clang writes none.
  Dwarf_CU* unit = nullptr;
  Dwarf_Half version = 0;
  Dwarf_Die die;
  while (dwarf_get_units(dwarf_.get(), unit, &unit, &version, nullptr, &die, nullptr) == 0) {
    const size_t before = units_.size();
    AddSpans(die, nullptr, units_);
    has_skeletons_ |= !SplitUnit::PathOf(die).empty();
    if (units_.size() > before) version_ = std::max<int>(version_, version);
  }
  Sort(units_);
  // What was compressed has been copied out of this read-only mapping. The rest comes back on use.
  size_t size = 0;
  if (char* file = elf_rawfile(image.section_view(), &size)) madvise(file, size, MADV_DONTNEED);
}

void DwLines::AddSpans(Dwarf_Die die, const SplitUnit* split, Spans& spans) {
  for (const AddressRange& range : CodeOf(die, split)) {
    // Linkers move the code that they have discarded to address 0.
    if (range.start != 0 && range.start < range.end) spans.push_back({range, die});
  }
}

// A function can stand in a namespace, in a class, or, as a lambda does, in another function.
void DwLines::AddFunctions(Dwarf_Die scope, const SplitUnit* split, int depth, Spans& spans) {
  Dwarf_Die child;
  if (depth == kMaxNesting || dwarf_child(&scope, &child) != 0) return;
  do {
    switch (dwarf_tag(&child)) {
      case DW_TAG_subprogram:
        AddSpans(child, split, spans);
        [[fallthrough]];
      case DW_TAG_class_type:
      case DW_TAG_enumeration_type:
      case DW_TAG_lexical_block:
      case DW_TAG_module:
      case DW_TAG_namespace:
      case DW_TAG_structure_type:
      case DW_TAG_union_type:
        AddFunctions(child, split, depth + 1, spans);
    }
  } while (dwarf_siblingof(&child, &child) == 0);
}

// Several units may describe one copy of an inline function. The linker kept the first one's.
void DwLines::Sort(Spans& spans) {
  const auto start = [](const Span& span) { return span.range.start; };
  std::ranges::stable_sort(spans, {}, start);
  const auto same_start = [&](const auto& a, const auto& b) {
    return std::invoke(start, a) == std::invoke(start, b);
  };
  spans.erase(std::unique(spans.begin(), spans.end(), same_start), spans.end());
}

Dwarf_Die* DwLines::Covering(Spans& spans, uint64_t address) {
  const auto after = std::ranges::partition_point(
      spans, [&](const Span& span) { return span.range.start <= address; });
  const bool found = after != spans.begin() && std::prev(after)->range.Contains(address);
  return found ? &std::prev(after)->die : nullptr;
}

DwLines::Spans& DwLines::FunctionsOf(Dwarf_Die& unit, const SplitUnit* split) {
  const auto [entry, is_new] = functions_.try_emplace(dwarf_dieoffset(&unit));
  if (is_new) {
    AddFunctions(split ? split->die() : unit, split, 0, entry->second);
    Sort(entry->second);
  }
  return entry->second;
}

std::vector<Location> DwLines::Find(uint64_t address) {
  Dwarf_Die* unit = Covering(units_, address);
  if (unit == nullptr) return {};
  std::vector<Location> locations(1);
  if (Dwarf_Line* row = dwarf_getsrc_die(unit, address)) {
    int line = 0;
    dwarf_lineno(row, &line);
    locations[0].file = FullPath(*unit, dwarf_linesrc(row, nullptr, nullptr));
    locations[0].line = line;
  }
  const auto known = split_units_.find(dwarf_dieoffset(unit));
  const SplitUnit* split = known == split_units_.end() ? nullptr : known->second.get();
  const Dwarf_Die* function = Covering(FunctionsOf(*unit, split), address);
  if (function == nullptr) return locations;
  std::vector<Dwarf_Die> chain = {*function};
  AppendInlined(*function, split, address, 0, chain);
  for (; !chain.empty(); chain.pop_back()) {
    locations.back().function = FunctionName(chain.back());
    if (chain.size() > 1) locations.push_back(CallSite(*unit, chain.back()));
  }
  return locations;
}

std::string DwLines::WantSplitUnit(uint64_t address) {
  Dwarf_Die* unit = has_skeletons_ ? Covering(units_, address) : nullptr;
  const bool is_new = unit != nullptr && split_units_.try_emplace(dwarf_dieoffset(unit)).second;
  return is_new ? SplitUnit::PathOf(*unit) : "";
}

absl::Status DwLines::AddSplitUnit(uint64_t address, int fd) {
  Dwarf_Die* unit = Covering(units_, address);
  if (unit == nullptr) return absl::NotFoundError("no unit has that address");
  ASSIGN_OR_RETURN(split_units_[dwarf_dieoffset(unit)], SplitUnit::Open(fd, image_, *unit));
  return absl::OkStatus();
}

}  // namespace mlbpf
