#include "inventory/type_finder.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "symbolizer/elf/elf_reader.h"
#include "target/memory_areas.h"
#include "target/raw_reader.h"

namespace mlbpf {
namespace {

// Each costs system calls, and a heap of pointers to constants would ask without end.
constexpr size_t kMostLookUps = 1 << 17;
constexpr uint64_t kLongestTypeName = 4096;

bool IsMangledClass(const std::string& name) {
  return name.size() > 1 &&
         (absl::ascii_isdigit(name[0]) || name[0] == 'N' || name[0] == 'S' || name[0] == 'Z') &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '_' || c == '$' || c == '.' || (c & 0x80) != 0;
         });
}

}  // namespace

TypeFinder::TypeFinder(TargetMemory& memory, const Platform& platform,
                       const std::vector<LoadedFile>& files)
    : memory_(memory), platform_(platform) {
  for (const LoadedFile& file : files) {
    for (const LoadSegment& segment : file.segments) {
      const uint64_t start = file.bias + segment.range.start;
      AddSegment(
          {{start, start + segment.file_size}, file.module.Borrow().fd, segment.file_offset});
    }
  }
  // The memory may tell what a file that could not be opened would.
  for (const MemoryArea& area : memory.areas()) {
    const auto next = segments_.upper_bound(area.range.start);
    if (area.inode != 0 && !area.shared &&
        (next == segments_.end() || !next->second.range.Overlaps(area.range))) {
      AddSegment({area.range});
    }
  }
}

void TypeFinder::AddSegment(const Segment& segment) {
  if (segment.range.start >= segment.range.end || segment.range.size() >> kZoneShift >= kZones / 16)
    return;
  segments_[segment.range.end] = segment;
  for (uint64_t zone = segment.range.start >> kZoneShift; zone <= segment.range.end >> kZoneShift;
       ++zone) {
    near_files_[zone % kZones] = true;
  }
}

const TypeFinder::Segment* TypeFinder::SegmentAt(uint64_t address) const {
  const auto entry = segments_.upper_bound(address);
  return entry != segments_.end() && entry->second.range.Contains(address) ? &entry->second
                                                                           : nullptr;
}

// Constants are in no core, and in a process only once it has used them.
std::string TypeFinder::Bytes(uint64_t address, uint64_t size) const {
  std::string bytes = ReadRawBytes(memory_, platform_, address, size);
  const Segment* segment = bytes.empty() ? SegmentAt(address) : nullptr;
  if (segment == nullptr) return bytes;
  bytes.resize(std::min(size, segment->range.end - address));
  const auto offset = static_cast<off_t>(segment->file_offset + (address - segment->range.start));
  bytes.resize(std::max<ssize_t>(pread(segment->fd, bytes.data(), bytes.size(), offset), 0));
  return bytes;
}

std::string TypeFinder::BytesInFiles(uint64_t address, uint64_t size) const {
  return SegmentAt(address) == nullptr ? "" : Bytes(address, size);
}

std::optional<uint64_t> TypeFinder::Word(uint64_t address) const {
  const std::string bytes = BytesInFiles(address, platform_.word_size);
  if (std::ssize(bytes) != platform_.word_size) return std::nullopt;
  return platform_.Decode(reinterpret_cast<const uint8_t*>(bytes.data()), platform_.word_size);
}

std::string TypeFinder::NameOf(uint64_t type_info) const {
  const std::string name =
      ReadText([&](uint64_t address, uint64_t size) { return BytesInFiles(address, size); },
               Word(type_info + platform_.word_size).value_or(0), kLongestTypeName);
  // A star marks a type that is local to its source file.
  return name.starts_with('*') ? name.substr(1) : name;
}

uint32_t TypeFinder::LookUp(uint64_t word) {
  if (const auto known = by_vtable_.find(word); known != by_vtable_.end()) return known->second;
  const uint64_t word_size = platform_.word_size;
  if (word % word_size != 0 || by_vtable_.size() == kMostLookUps || SegmentAt(word) == nullptr)
    return 0;
  uint32_t& number = by_vtable_[word];
  if (Word(word - 2 * word_size) != 0) return 0;
  const uint64_t type_info = Word(word - word_size).value_or(0);
  const std::string name = NameOf(type_info);
  const uint64_t its_vtable = Word(type_info).value_or(0);
  if (!IsMangledClass(name) || its_vtable == 0) return 0;
  // A typeinfo is itself an object, whose type is known unless the C++ library is missing.
  if (SegmentAt(its_vtable) != nullptr || !platform_.is_core) {
    const std::string kind = NameOf(Word(its_vtable - word_size).value_or(0));
    if (!kind.ends_with("class_type_infoE") && !(kind.empty() && platform_.is_core)) return 0;
  }
  return number = NumberOf("_ZTS" + name);
}

uint32_t TypeFinder::NumberOf(const std::string& name) {
  const auto [entry, is_new] = by_symbol_.try_emplace(name, symbols_.size());
  if (is_new) symbols_.push_back(name);
  return entry->second;
}

std::vector<std::string> DemangleAll(Symbolizer& symbolizer,
                                     const std::vector<std::string>& symbols) {
  const absl::StatusOr<std::vector<std::string>> names = symbolizer.Demangle(symbols);
  return names.ok() && names->size() == symbols.size() ? *names : symbols;
}

std::string ClassName(std::string_view demangled) {
  absl::string_view name(demangled.data(), demangled.size());
  absl::ConsumePrefix(&name, "typeinfo name for ");
  if (absl::ConsumePrefix(&name, "std::_Sp_counted_ptr_inplace<") ||
      absl::ConsumePrefix(&name, "std::__1::__shared_ptr_emplace<")) {
    int depth = 0;
    for (size_t i = 0; i < name.size(); ++i) {
      depth += (name[i] == '<' || name[i] == '(') - (name[i] == '>' || name[i] == ')');
      if (depth == 0 && name[i] == ',') name = name.substr(0, i);
    }
  }
  return std::string(name);
}

}  // namespace mlbpf
