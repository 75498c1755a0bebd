#include "symbolizer/names/module_namer.h"

#include <elfutils/libdwelf.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "symbolizer/elf/demangle.h"
#include "symbolizer/names/packed_sections.h"

namespace mlbpf {
namespace {

bool HasDwarf(const ElfImage& image) {
  return image.Section(".debug_info") != nullptr || image.Section(".zdebug_info") != nullptr;
}

uint32_t Crc32(int fd) {
  uLong crc = 0;
  Bytef block[1 << 16];
  off_t offset = 0;
  for (ssize_t size; (size = pread(fd, block, sizeof block, offset)) > 0; offset += size) {
    crc = crc32_z(crc, block, size);
  }
  return crc;
}

// The section holds a path, then a build id.
std::optional<WantedFile> SharedDwarfLink(const ElfImage& image) {
  const ElfSection* section = image.Section(".gnu_debugaltlink");
  const Elf_Data* link = section ? elf_rawdata(section->handle, nullptr) : nullptr;
  const std::string_view path = StringAt(link, 0);
  if (path.empty()) return std::nullopt;
  const absl::string_view id(path.data() + path.size() + 1, link->d_size - path.size() - 1);
  return WantedFile{absl::BytesToHexString(id), std::string(path)};
}

}  // namespace

absl::StatusOr<ModuleNamer::File> ModuleNamer::Parse(Fd fd) {
  ASSIGN_OR_RETURN(std::unique_ptr<ElfImage> image, ElfImage::Open(fd.get()));
  return File{std::move(fd), std::move(image)};
}

absl::StatusOr<std::optional<WantedFile>> ModuleNamer::Open(Fd module) {
  ASSIGN_OR_RETURN(module_, Parse(std::move(module)));
  go_ = GoTable::Find(*module_.image);
  return WantNext();
}

absl::StatusOr<std::optional<WantedFile>> ModuleNamer::WantNext() {
  const ElfImage& image = *dwarf_file().image;
  if (debug_.image || HasDwarf(image)) {
    wanted_ = shared_.image ? std::nullopt : SharedDwarfLink(image);
    refers_to_shared_ |= wanted_.has_value();
  } else {
    Elf* sections = image.section_view();
    const char* link = sections ? dwelf_elf_gnu_debuglink(sections, &wanted_crc_) : nullptr;
    wanted_ = {image.BuildId(), link ? link : ""};
  }
  return wanted_;
}

absl::StatusOr<std::optional<WantedFile>> ModuleNamer::Offer(Fd candidate) {
  ASSIGN_OR_RETURN(File file, Parse(std::move(candidate)));
  const bool matches = wanted_->build_id.empty() ? Crc32(file.fd.get()) == wanted_crc_
                                                 : file.image->BuildId() == wanted_->build_id;
  if (!matches) return absl::NotFoundError("it belongs to another build");
  if (!refers_to_shared_ && !HasDwarf(*file.image) && file.image->Section(".symtab") == nullptr) {
    return absl::NotFoundError("it is stripped");
  }
  (refers_to_shared_ ? shared_ : debug_) = std::move(file);
  return WantNext();
}

void ModuleNamer::IndexSymbols() {
  if (functions_) return;
  mini_debug_info_ = InflateMiniDebugInfo(*module_.image);
  std::vector<DefinedSymbol> symbols = ReadSymbolTable(mini_debug_info_);
  for (const File* file : {&module_, &debug_}) {
    if (file->image)
      std::ranges::copy(ReadDefinedSymbols(*file->image), std::back_inserter(symbols));
  }
  std::vector<DefinedSymbol> functions;
  std::vector<DefinedSymbol> variables;
  for (const DefinedSymbol& symbol : symbols)
    (symbol.type == STT_OBJECT ? variables : functions).push_back(symbol);
  functions_.emplace(std::move(functions));
  variables_.emplace(std::move(variables));
}

// In DWARF 5, libbfd 2.40 takes file 1 for file 0 and loses clang's inlined calls. And it finds a
// shared file only by opening it, which it cannot do here. It reads no split unit.
void ModuleNamer::OpenLines() {
  if (dw_ || bfd_) return;
  dw_.emplace(*dwarf_file().image, shared_.image.get());
  if (dw_->version() > 0 && dw_->version() < 5 && !refers_to_shared_ && !dw_->has_skeletons()) {
    dw_.reset();
    bfd_.emplace(dwarf_file().fd.get());
  }
}

std::vector<WantedUnit> ModuleNamer::WantSplitUnits(const std::vector<uint64_t>& addresses) {
  OpenLines();
  std::vector<WantedUnit> units;
  for (const uint64_t address : addresses) {
    std::string path = dw_ ? dw_->WantSplitUnit(address) : "";
    if (!path.empty()) units.push_back({address, std::move(path)});
  }
  return units;
}

absl::Status ModuleNamer::OfferSplitUnit(uint64_t address, int candidate) {
  return dw_ ? dw_->AddSplitUnit(address, candidate) : absl::NotFoundError("none was wanted");
}

std::vector<Location> ModuleNamer::NameCode(uint64_t address) {
  std::vector<Location> locations;
  for (const GoTable::Call& call : go_ ? go_->CallsAt(address) : std::vector<GoTable::Call>())
    locations.push_back({call.function, call.file, call.line});
  if (!locations.empty()) return locations;
  IndexSymbols();
  OpenLines();
  locations = bfd_ ? bfd_->Find(address) : dw_->Find(address);
  if (locations.empty()) locations.emplace_back();
  // gcc's DWARF gives a C++ function with internal linkage neither scope nor parameters.
  std::string& outermost = locations.back().function;
  if (const DefinedSymbol* symbol = functions_->Find(address, outermost)) outermost = symbol->name;
  std::string symbol = outermost;
  for (Location& location : locations) {
    location.function = Demangle(WithoutCloneSuffix(location.function));
    location.file = std::filesystem::path(location.file).lexically_normal();
  }
  if (locations.size() == 1 && locations[0] == Location()) return {};
  if (symbol != outermost) locations.back().symbol = std::move(symbol);
  if (!calls_) calls_.emplace(*module_.image, *functions_);
  locations.front().callee = calls_->CalledBefore(address + 1);
  return locations;
}

std::optional<DataSymbol> ModuleNamer::NameData(uint64_t address) {
  IndexSymbols();
  const DefinedSymbol* symbol = variables_->Find(address);
  if (symbol == nullptr) return std::nullopt;
  return DataSymbol{Demangle(symbol->name), address - symbol->address};
}

std::vector<Variable> ModuleNamer::ListVariables() {
  IndexSymbols();
  std::vector<Variable> variables;
  for (const DefinedSymbol& symbol : variables_->symbols()) {
    if (!variables.empty() && symbol.address < variables.back().address + variables.back().size)
      continue;
    const DefinedSymbol& best = *variables_->Find(symbol.address);
    variables.push_back({std::string(best.name), best.address, best.size});
  }
  return variables;
}

}  // namespace mlbpf
