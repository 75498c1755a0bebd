#include "allocators/jemalloc_walker.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "allocators/jemalloc_caches.h"
#include "allocators/jemalloc_extents.h"
#include "base/address_range.h"

namespace mlbpf {
namespace {

class JemallocWalker : public HeapWalker {
 public:
  explicit JemallocWalker(JemallocRecords records) : records_(std::move(records)) {}

  void BeginPass(HeapMemory& memory) override {
    records_ = ReadJemallocRecords(memory, records_);
    next_extent_ = next_base_ = 0;
    covered_end_ = 0;
    caches_.BeginPass(memory);
  }

  void Advance(HeapMemory& memory, uint64_t end, std::vector<HeapSpan>& spans) override {
    for (; next_base_ < records_.base_blocks.size() && records_.base_blocks[next_base_].start < end;
         ++next_base_) {
      spans.push_back({records_.base_blocks[next_base_], SpanKind::kRecords});
    }
    for (;
         next_extent_ < records_.extents.size() && records_.extents[next_extent_].range.start < end;
         ++next_extent_) {
      const JemallocExtent& extent = records_.extents[next_extent_];
      SearchUpTo(memory, extent.range.start);
      covered_end_ = std::max(covered_end_, extent.range.end);
      AddExtent(memory, extent, spans);
    }
    SearchUpTo(memory, end);
  }

 private:
  void SearchUpTo(HeapMemory& memory, uint64_t end) {
    const AddressRange piece = memory.piece();
    caches_.Search(memory, {std::max(covered_end_, piece.start), std::min(end, piece.end)});
  }

  // Its record is read now, just after its memory, and must still describe the same pages.
  void AddExtent(HeapMemory& memory, const JemallocExtent& extent, std::vector<HeapSpan>& spans) {
    const JemallocLayout& layout = records_.layout;
    const uint64_t bits = memory.Word(extent.record);
    const uint64_t address = memory.Word(extent.record + 8);
    if (memory.Word(extent.entry_address) != extent.entry ||
        (address & -layout.page) != extent.range.start ||
        (memory.Word(extent.record + 16) & -layout.page) != extent.range.size()) {
      spans.push_back({extent.range, SpanKind::kChanging});
      return;
    }
    // Of the free states, only the last has surely been given back to the kernel.
    constexpr uint64_t kRetained = 3;
    const uint64_t state = layout.StateIn(bits);
    const uint64_t size = layout.SizeOf(layout.ClassIn(bits));
    if (state != 0) {
      if (state != kRetained || !memory.platform().is_core)
        spans.push_back({extent.range, SpanKind::kFree});
    } else if (size == 0 || size > extent.range.end - address) {
      spans.push_back({extent.range, SpanKind::kChanging});
    } else if (JemallocLayout::IsSlab(bits)) {
      AddSlab(memory, extent, size, spans);
    } else {
      // A large block starts at a random place in its first page.
      if (address != extent.range.start)
        spans.push_back({{extent.range.start, address}, SpanKind::kRecords});
      AddBlock({address, address + size}, spans);
      spans.push_back({{address + size, extent.range.end}, SpanKind::kRecords});
    }
  }

  // The record's bitmap has a one for each free slot, and must agree with its count of them.
  void AddSlab(HeapMemory& memory, const JemallocExtent& slab, uint64_t size,
               std::vector<HeapSpan>& spans) {
    constexpr uint64_t kBitmapOffset = 64;
    constexpr int kTries = 3;
    const uint64_t most_slots = records_.layout.page / 8;
    const uint64_t slots = slab.range.size() / size;
    const auto is_free = [&](uint64_t slot) { return (bitmap_[slot / 64] >> slot % 64 & 1) != 0; };
    for (int tries = 0; tries < kTries && slots <= most_slots; ++tries) {
      bitmap_.clear();
      uint64_t free = 0;
      for (uint64_t slot = 0; slot < slots; slot += 64) {
        free += std::popcount(
            bitmap_.emplace_back(memory.Word(slab.record + kBitmapOffset + slot / 8)));
      }
      if (free !=
          (memory.Word(slab.record) >> (records_.layout.class_shift + 8) & (2 * most_slots - 1))) {
        memory.Refresh();
        continue;
      }
      for (uint64_t slot = 0; slot < slots; ++slot) {
        const AddressRange range = {slab.range.start + slot * size,
                                    slab.range.start + (slot + 1) * size};
        if (is_free(slot)) {
          spans.push_back({range, SpanKind::kFree});
        } else {
          AddBlock(range, spans);
        }
      }
      return;
    }
    spans.push_back({slab.range, SpanKind::kUnwalked});
  }

  void AddBlock(AddressRange block, std::vector<HeapSpan>& spans) {
    // The slots of a cache still point to the blocks that it has handed out.
    if (const uint64_t end = caches_.EndOfSlots(block)) {
      spans.push_back({{block.start, end}, SpanKind::kRecords});
      spans.push_back({{end, block.end}, SpanKind::kChanging});
    } else {
      AddSpan(spans, block.start, block.end,
              caches_.IsCached(block.start) ? SpanKind::kFree : SpanKind::kBlock);
    }
  }

  JemallocRecords records_;
  JemallocCaches caches_;
  size_t next_extent_ = 0;
  size_t next_base_ = 0;
  uint64_t covered_end_ = 0;  // Of the extents so far.
  std::vector<uint64_t> bitmap_;
};

}  // namespace

std::unique_ptr<HeapWalker> FindJemallocWalker(HeapMemory& memory) {
  if (memory.word_size() != 8) return nullptr;
  JemallocRecords records = ReadJemallocRecords(memory, {});
  if (records.extents.empty()) {
    memory.Refresh();
    records = ReadJemallocRecords(memory, records);
  }
  return records.extents.empty() ? nullptr : std::make_unique<JemallocWalker>(std::move(records));
}

}  // namespace mlbpf
