#include "analysis/layout.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>

namespace mlbpf {
namespace {

constexpr uint64_t kSmallestClass = 16;
constexpr size_t kPinningSitesKept = 10;

using Blocks = std::span<const Block>;

AddressRange RangeOf(const Block& block) {
  // Even an empty block keeps its address from others.
  return {block.address, block.address + std::max<uint64_t>(block.size, 1)};
}

Amount AmountOf(const Block& block) { return {1, static_cast<int64_t>(block.size)}; }

std::vector<SizeClass> SizeClasses(Blocks blocks) {
  std::array<Amount, 63> by_power;
  for (const Block& block : blocks) {
    by_power[std::bit_width(std::clamp(block.size, kSmallestClass, uint64_t{1} << 62) - 1)] +=
        AmountOf(block);
  }
  std::vector<SizeClass> classes;
  for (size_t power = 0; power < by_power.size(); ++power) {
    if (by_power[power].blocks > 0) classes.push_back({int64_t{1} << power, by_power[power]});
  }
  return classes;
}

// Visits the pages of one heap in order, to count the occupied ones and find the pinned ones.
class PageWalk {
 public:
  explicit PageWalk(uint64_t page_size) : page_size_(page_size) {}

  void Add(const Block& block) {
    const AddressRange range = RangeOf(block);
    const uint64_t first = range.start / page_size_;
    const uint64_t last = (range.end - 1) / page_size_;
    Occupy(first, block);
    if (last <= first) return;
    Occupy(last, block);
    occupied_pages_ += last - first - 1;
  }

  void Finish(HeapLayout& layout) {
    ClosePage();
    layout.occupied_bytes = occupied_pages_ * page_size_;
    pinned_.erase(kHiddenSite);
    for (const auto& [site, pinned] : pinned_) layout.pinned.push_back(pinned);
    std::ranges::stable_sort(layout.pinned, std::greater(), &PinnedPages::page_bytes);
    layout.pinned.resize(std::min(layout.pinned.size(), kPinningSitesKept));
  }

 private:
  void Occupy(uint64_t page, const Block& block) {
    if (on_page_.empty() || page > page_) {
      ClosePage();
      page_ = page;
      ++occupied_pages_;
    }
    on_page_.push_back(&block);
  }

  void ClosePage() {
    // Whole sizes, so that the end of a large block does not pass for a small one.
    uint64_t bytes = 0;
    for (const Block* block : on_page_) bytes += block->size;
    if (bytes <= page_size_ / 4) {
      std::map<SiteId, Amount> sites;
      for (const Block* block : on_page_) {
        sites[block->site] += block == last_counted_ ? Amount{} : AmountOf(*block);
        last_counted_ = block;
      }
      for (const auto& [site, live] : sites) {
        PinnedPages& pinned = pinned_[site];
        pinned.site = site;
        pinned.live += live;
        pinned.page_bytes += page_size_ / sites.size();
      }
    }
    on_page_.clear();
  }

  const uint64_t page_size_;
  uint64_t page_ = 0;
  std::vector<const Block*> on_page_;
  const Block* last_counted_ = nullptr;  // It may reach into the next page.
  int64_t occupied_pages_ = 0;
  std::map<SiteId, PinnedPages> pinned_;
};

// The kernel joins neighbouring mappings, so a region that is not an arena may hold more than this
// heap. Only `owns_its_mappings` says that it does not; otherwise it counts up to the blocks' span.
void MeasureRegions(Blocks blocks, std::span<const MemoryRegion> regions, uint64_t page_size,
                    bool owns_its_mappings, HeapLayout& layout) {
  for (const MemoryRegion& region : regions) {
    while (!blocks.empty() && RangeOf(blocks.front()).end <= region.range.start) {
      blocks = blocks.subspan(1);
    }
    AddressRange span;
    for (const Block& block : blocks) {
      const AddressRange range = RangeOf(block);
      if (range.start >= region.range.end) break;
      if (span.end == 0) {
        span.start = std::max(range.start, region.range.start) / page_size * page_size;
      } else if (range.start > span.end) {
        layout.largest_gap_bytes =
            std::max<int64_t>(layout.largest_gap_bytes, range.start - span.end);
      }
      span.end = std::max(span.end, std::min(range.end, region.range.end));
    }
    const bool whole =
        (region.arena && layout.heap == kMallocHeap) || (owns_its_mappings && span.end != 0);
    const int64_t spanned = (span.size() + page_size - 1) / page_size * page_size;
    layout.resident_bytes +=
        whole ? region.resident_bytes : std::min(region.resident_bytes, spanned);
  }
}

// A resource's handle may be a number, or a pointer whose weight is not a size.
bool IsMemory(Blocks blocks, std::span<const MemoryRegion> regions) {
  uint64_t end = 0;
  for (const Block& block : blocks) {
    const auto region = std::ranges::partition_point(
        regions, [&](const MemoryRegion& region) { return region.range.end <= block.address; });
    if (block.address < end || region == regions.end() || !region->range.Contains(block.address)) {
      return false;
    }
    end = RangeOf(block).end;
  }
  return std::ranges::any_of(blocks, [](const Block& block) { return block.size > 1; });
}

HeapLayout MeasureLayout(const std::string& heap, Blocks blocks,
                         std::span<const MemoryRegion> regions, uint64_t page_size,
                         bool owns_its_mappings) {
  HeapLayout layout = {.heap = heap, .size_classes = SizeClasses(blocks)};
  for (const SizeClass& size_class : layout.size_classes) layout.live += size_class.live;
  PageWalk walk(page_size);
  for (const Block& block : blocks) walk.Add(block);
  walk.Finish(layout);
  MeasureRegions(blocks, regions, page_size, owns_its_mappings, layout);
  return layout;
}

}  // namespace

std::vector<HeapLayout> MeasureLayouts(const Process& process, std::span<const Block> malloc_blocks,
                                       std::span<const Block> other_blocks,
                                       std::span<const MemoryRegion> regions, uint64_t page_size) {
  std::vector<HeapLayout> layouts;
  if (!malloc_blocks.empty()) {
    layouts.push_back(
        MeasureLayout(kMallocHeap, malloc_blocks, regions, page_size, !process.uses_only_glibc()));
  }
  std::map<std::string, std::vector<Block>> heaps;
  for (const Block& block : other_blocks) {
    if (block.site != kHiddenSite) heaps[process.site(block.site).heap].push_back(block);
  }
  for (auto& [heap, blocks] : heaps) {
    std::ranges::sort(blocks, {}, &Block::address);
    if (heap == kMmapHeap || (heap != kFdHeap && IsMemory(blocks, regions))) {
      layouts.push_back(
          MeasureLayout(heap, blocks, regions, page_size, /*owns_its_mappings=*/false));
    }
  }
  return layouts;
}

}  // namespace mlbpf
