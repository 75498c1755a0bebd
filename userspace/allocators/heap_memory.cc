#include "allocators/heap_memory.h"

#include <algorithm>
#include <utility>

namespace mlbpf {

const uint8_t* HeapMemory::Cached(uint64_t address) {
  const size_t slot = address / kPage % kCachedPages;
  const absl::Span<uint8_t> page(&pages_[slot * kPage], kPage);
  const uint64_t start = address & -kPage;
  if (std::exchange(page_addresses_[slot], start) != start && !memory_.ReadBytes(start, page)) {
    std::ranges::fill(page, 0);
  }
  return &page[address % kPage];
}

bool HeapMemory::IsAnonymous(AddressRange range) const {
  if (range.start >= range.end) return false;
  while (range.start < range.end) {
    const MemoryArea* area = FindArea(areas(), range.start);
    if (area == nullptr || area->inode != 0 || area->shared || !area->writable) return false;
    range.start = area->range.end;
  }
  return true;
}

void HeapMemory::ForEachWord(AddressRange range, WordVisitor visit) {
  const auto visit_piece = [&](uint64_t start, absl::Span<const uint8_t> bytes) {
    for (size_t at = 0; at + word_size() <= bytes.size(); at += word_size()) {
      const uint64_t word = LoadWord(&bytes[at], word_size());
      if (word != 0) visit(start + at, word);
    }
  };
  // A failure shows again when the pass reads the same memory.
  memory_.ForEachPiece(range, visit_piece).IgnoreError();
}

void HeapMemory::ForEachGlobalWord(bool with_zeroed, WordVisitor visit) {
  uint64_t end_of_data = 0;
  for (const MemoryArea& area : areas()) {
    if (!area.writable || area.shared) continue;
    if (area.inode != 0) end_of_data = area.range.end;
    if (area.inode != 0 || !platform_.names_files ||
        (with_zeroed && area.range.start == end_of_data)) {
      ForEachWord(area.range, visit);
    }
  }
}

}  // namespace mlbpf
