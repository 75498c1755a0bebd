#include "inventory/omitted_memory.h"

#include <algorithm>

#include "base/address_range.h"
#include "target/platform.h"

namespace mlbpf {
namespace {

constexpr uint64_t kOmittedPage = 4096;

const LoadedFile* FileAt(const LoadedFiles& files, uint64_t address) {
  for (const LoadedFile& file : files.files) {
    if (file.segments.empty()) continue;
    const AddressRange range = {file.bias + (file.segments.front().range.start & -kOmittedPage),
                                file.bias + file.segments.back().range.end + kOmittedPage};
    if (range.Contains(address)) return &file;
  }
  return nullptr;
}

// A block has stale words that are partly overwritten, so there only the very start of a listed
// mapping counts.
bool IsOmitted(const std::vector<MemoryArea>& areas, uint64_t address, bool is_in_block) {
  // A plain number is unlikely to lie this close below a mapping, unless addresses have only 32
  // bits.
  constexpr uint64_t kLargestOmitted = uint64_t{256} << 30;
  const auto area = std::ranges::upper_bound(areas, address, {},
                                             [](const MemoryArea& one) { return one.range.end; });
  if (area == areas.end()) return false;
  if (area->range.Contains(address)) {
    return area->writable && area->inode == 0 && !area->may_hold_pointers &&
           (!is_in_block || address == area->range.start);
  }
  return !is_in_block && static_cast<uint32_t>(address) != 0 && area->path != "[stack]" &&
         address > kLargestOmitted && area->range.start - address <= kLargestOmitted;
}

}  // namespace

bool PointsToOmittedMemory(const Region& region, uint64_t address, absl::Span<const uint8_t> bytes,
                           absl::Span<const HeapSpan> spans, const std::vector<MemoryArea>& areas,
                           const LoadedFiles& files, int word_size) {
  const auto search = [&](AddressRange range, bool is_in_block) {
    const uint64_t end = std::min(range.end, address + bytes.size());
    for (uint64_t at = std::max(range.start, address); at + word_size <= end; at += word_size) {
      const uint64_t word = LoadWord(&bytes[at - address], word_size);
      if (word != 0 && word % kOmittedPage == 0 && IsOmitted(areas, word, is_in_block) &&
          FileAt(files, word) == nullptr)
        return true;
    }
    return false;
  };
  // The C library and the loader remember mappings that are gone.
  const LoadedFile* file = region.kind == RootKind::kGlobal ? FileAt(files, address) : nullptr;
  for (size_t i = 0; file != nullptr && !file->is_c_library && i < file->segments.size(); ++i) {
    const auto& [range, file_offset, file_size, writable, executable] = file->segments[i];
    if (writable &&
        search({file->bias + range.start, file->bias + range.end}, /*is_in_block=*/false))
      return true;
  }
  return std::ranges::any_of(spans, [&](const HeapSpan& span) {
    return span.kind == SpanKind::kBlock && search(span.range, /*is_in_block=*/true);
  });
}

}  // namespace mlbpf
