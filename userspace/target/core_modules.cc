#include "target/core_modules.h"

#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/types/span.h"
#include "base/status.h"
#include "proc/maps.h"
#include "symbolizer/elf/elf_reader.h"
#include "target/core_file.h"
#include "target/object_file.h"
#include "target/open_elf.h"
#include "target/raw_reader.h"
#include "target/target.h"

namespace mlbpf {
namespace {

constexpr uint64_t kModulePage = 4096;
constexpr size_t kMostModules = 4096;

class ModuleFinder {
 public:
  ModuleFinder(CoreTarget& target, const std::shared_ptr<const Fd>& root, FileCatalog& files)
      : core_(target.core()), memory_(*target.OpenMemory()), root_(root), files_(files) {}

  CoreModules Find() && {
    if (core_.platform.names_files) {
      AddListedFiles();
    } else {
      AddLoadedFiles();
    }
    return std::move(found_);
  }

 private:
  uint64_t Auxiliary(uint64_t key) const {
    const auto value = core_.auxiliary.find(key);
    return value == core_.auxiliary.end() ? 0 : value->second;
  }
  std::string Bytes(uint64_t address, uint64_t size) const {
    return ReadRawBytes(*memory_, core_.platform, address, size);
  }
  std::string Path(uint64_t address) const {
    return ReadText([&](uint64_t at, uint64_t size) { return Bytes(at, size); }, address, PATH_MAX);
  }
  uint64_t Word(uint64_t address, int index) const {
    const int word = core_.platform.word_size;
    return memory_->ReadWord(address + index * static_cast<uint64_t>(word), word).value_or(0);
  }

  // `header` is what the core has of the file's first bytes, which include its build id.
  ObjectFile* Open(const std::string& path, const std::string& header = "") {
    if (found_.code.size() + found_.missing.size() >= kMostModules) return nullptr;
    for (const std::string& place : {path, std::filesystem::path(path).filename().string()}) {
      absl::StatusOr<Fd> fd = OpenElfUnder(*root_, place);
      std::string start(header.size(), '\0');
      if (!fd.ok() || pread(fd->get(), start.data(), start.size(), 0) < 0 ||
          !IsSameBuild(start, header)) {
        continue;
      }
      ObjectFile& file = files_.Add(*std::move(fd), path, root_);
      const ElfSummary& summary = file.summary();
      if (summary.machine == core_.platform.machine && !summary.segments.empty()) return &file;
    }
    found_.missing.push_back(path);
    return nullptr;
  }

  // Stripping a file changes the ELF header's fields for sections.
  static bool IsSameBuild(std::string_view one, std::string_view other) {
    const size_t skipped = std::min(one.size(), sizeof(Elf64_Ehdr));
    return one.substr(skipped) == other.substr(skipped);
  }

  void AddListedFiles() {
    constexpr uint64_t kHeaderBytes = 768;
    for (const Mapping& mapping : core_.files) {
      if (mapping.range.Contains(Auxiliary(AT_PHDR))) found_.exe = mapping.path;
      if (mapping.offset != 0) continue;
      const std::string header = Bytes(mapping.range.start, kHeaderBytes);
      const bool is_elf = header.starts_with(ELFMAG);
      if (!is_elf && !(header.empty() && OpenElfUnder(*root_, mapping.path).ok())) continue;
      if (ObjectFile* file = Open(mapping.path, header)) {
        const uint64_t first = file->summary().segments.front().range.start & -kModulePage;
        found_.code.push_back({.bias = mapping.range.start - first, .file = file});
      }
    }
  }

  void AddLoadedFiles() {
    found_.exe = Path(Auxiliary(AT_EXECFN));
    if (found_.exe.empty()) found_.exe = core_.arguments.substr(0, core_.arguments.find(' '));
    ObjectFile* exe = Open(found_.exe);
    if (exe == nullptr) return;
    const ElfSummary& summary = exe->summary();
    const uint64_t bias =
        summary.segments.front().range.start == 0 ? Auxiliary(AT_PHDR) & -kModulePage : 0;
    found_.code.push_back({.bias = bias, .file = exe});
    if (!summary.has_interpreter) return;
    // An entry of the loader's list is a bias, a path, the dynamic section, and the next and last
    // entries.
    uint64_t entry = FindFirstEntry(bias, bias + summary.dynamic_address);
    for (size_t count = 0; count < kMostModules && (entry = Word(entry, 3)) != 0; ++count) {
      const std::string path = Path(Word(entry, 1));
      ObjectFile* file = path.find('/') == path.npos ? nullptr : Open(path);
      if (file != nullptr) found_.code.push_back({.bias = Word(entry, 0), .file = file});
    }
  }

  uint64_t FindFirstEntry(uint64_t bias, uint64_t dynamic) const {
    const size_t word = core_.platform.word_size;
    uint64_t found = 0;
    const auto search = [&](uint64_t start, absl::Span<const uint8_t> bytes) {
      for (size_t at = 0; found == 0 && at + word <= bytes.size(); at += word) {
        if (std::memcmp(&bytes[at], &dynamic, word) != 0) continue;
        const uint64_t entry = start + at - 2 * word;
        if (Word(entry, 0) == bias && Word(Word(entry, 3), 4) == entry) found = entry;
      }
    };
    memory_->ForEachPiece({0, UINT64_MAX}, search).IgnoreError();
    return found;
  }

  const CoreFile& core_;
  const std::unique_ptr<TargetMemory> memory_;
  const std::shared_ptr<const Fd>& root_;
  FileCatalog& files_;
  CoreModules found_;
};

}  // namespace

CoreModules FindCoreModules(CoreTarget& target, const std::shared_ptr<const Fd>& root,
                            FileCatalog& files) {
  return ModuleFinder(target, root, files).Find();
}

}  // namespace mlbpf
