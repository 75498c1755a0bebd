#include "allocators/glibc_mapped_chunks.h"

#include <algorithm>

#include "target/memory_areas.h"

namespace mlbpf {

void GlibcMappedChunks::BeginPass(std::optional<uint64_t> total) {
  is_strict_ = total && total_ && found_bytes_ > std::max(*total, *total_);
  total_ = total;
  found_bytes_ = last_end_ = 0;
}

// The header is the offset, and the size with one flag. From glibc 2.43 on that size is two words
// short.
std::optional<uint64_t> GlibcMappedChunks::MappingEnd(HeapMemory& memory, uint64_t page,
                                                      uint64_t offset) const {
  constexpr uint64_t kIsMapped = 2;
  constexpr uint64_t kOnHugePages = 1;
  const uint64_t head = memory.Word(page + offset + word_);
  if (head % 8 != kIsMapped || (memory.Word(page + offset) & ~kOnHugePages) != offset)
    return std::nullopt;
  uint64_t end = page + offset + head - kIsMapped;
  if (end % HeapMemory::kPage != 0) end += 2 * word_;
  if (end % HeapMemory::kPage != 0 || end <= page + offset + 2 * word_ ||
      !memory.IsAnonymous({page, end}))
    return std::nullopt;
  return end;
}

void GlibcMappedChunks::Search(HeapMemory& memory, AddressRange range,
                               std::vector<HeapSpan>& spans) {
  constexpr uint64_t kPage = HeapMemory::kPage;
  if (total_ == 0) return;
  for (uint64_t page = (std::max(range.start, last_end_) + kPage - 1) & -kPage; page < range.end;
       page = std::max(page + kPage, last_end_)) {
    uint64_t offset = alignment_ - 2 * word_;
    const std::optional<uint64_t> end = MappingEnd(memory, page, offset);
    if (!end || memory.IsReserved(page)) continue;
    found_bytes_ += *end - page;
    const AddressRange area = FindArea(memory.areas(), page)->range;
    if (is_strict_ && page != last_end_ && page != area.start) continue;
    // memalign writes a second header further on.
    for (uint64_t alignment = 2 * alignment_; alignment < *end - page; alignment *= 2) {
      const uint64_t inner = ((page + alignment) & -alignment) - 2 * word_ - page;
      for (const uint64_t place : {inner, inner + alignment}) {
        if (place < *end - page && MappingEnd(memory, page, place) == end) offset = place;
      }
    }
    const uint64_t chunk = page + offset;
    const uint64_t size = memory.Word(chunk + word_) & ~uint64_t{7};
    spans.push_back({{page, chunk + 2 * word_}, SpanKind::kRecords});
    spans.push_back({{chunk + 2 * word_, std::min(*end, chunk + size + word_)}, SpanKind::kBlock});
    last_end_ = *end;
  }
}

}  // namespace mlbpf
