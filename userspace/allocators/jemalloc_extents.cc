#include "allocators/jemalloc_extents.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "target/memory_areas.h"

namespace mlbpf {
namespace {

constexpr uint64_t kBaseAlignment = 2 << 20;
// These may hold the only pointer to the program's hooks.
constexpr uint64_t kBaseHeaderBytes = 512;

// A header does not add up while its block is being cut, so the blocks that are known stay known.
std::vector<AddressRange> FindBaseBlocks(HeapMemory& memory,
                                         const std::vector<AddressRange>& known) {
  // Only a sanitizer's shadow memory, or a corrupt core, is larger.
  constexpr uint64_t kLargestArea = uint64_t{1} << 40;
  uint64_t room = 4 * kLargestArea;
  std::vector<AddressRange> blocks;
  for (const MemoryArea& area : memory.areas()) {
    if (!area.may_hold_pointers || area.inode != 0 || area.shared ||
        area.range.size() > std::min(kLargestArea, room)) {
      continue;
    }
    room -= area.range.size();
    for (uint64_t start = (area.range.start + kBaseAlignment - 1) & -kBaseAlignment;
         start < area.range.end; start += kBaseAlignment) {
      if (!blocks.empty() && start < blocks.back().end) continue;
      AddressRange block = FindBaseBlock(memory.reader(), start, memory.Word(start), 8);
      if (const auto earlier = std::ranges::upper_bound(known, start, {}, &AddressRange::end);
          earlier != known.end() && earlier->start == start + kBaseHeaderBytes &&
          memory.Word(start) == earlier->end - start) {
        block = *earlier;
      }
      if (memory.IsAnonymous(block)) blocks.push_back(block);
    }
  }
  return blocks;
}

// An entry of the tree is a record's address, with the size class above it and flags below.
std::vector<JemallocExtent> FindEntries(HeapMemory& memory,
                                        const std::vector<AddressRange>& blocks) {
  constexpr uint64_t kAddressBits = (uint64_t{1} << 48) - 64;
  std::vector<JemallocExtent> extents;
  for (const AddressRange& block : blocks) {
    memory.ForEachWord(block, [&](uint64_t address, uint64_t word) {
      const JemallocExtent extent = {
          .record = word & kAddressBits, .entry_address = address, .entry = word};
      if ((word >> 48 == 0 && word % 2 == 0) || word >> 48 > UINT8_MAX ||
          (!extents.empty() && extents.back().record == extent.record)) {
        return;
      }
      const auto holder = std::ranges::upper_bound(blocks, extent.record, {}, &AddressRange::end);
      if (holder != blocks.end() && holder->Contains(extent.record)) extents.push_back(extent);
    });
  }
  std::ranges::stable_sort(extents, {}, &JemallocExtent::record);
  extents.erase(
      std::unique(extents.begin(), extents.end(),
                  [](const auto& one, const auto& other) { return one.record == other.record; }),
      extents.end());
  return extents;
}

// A slab is the fewest pages that its slots fill exactly, and a large block has at most one page to
// spare. The entry of an extent that is in use has its size class too.
std::optional<JemallocLayout> ChooseLayout(HeapMemory& memory,
                                           const std::vector<JemallocExtent>& extents) {
  constexpr int kMostVoters = 512;
  struct Vote {
    JemallocLayout layout;
    int used = 0;
    int fitting = 0;
  };
  std::vector<Vote> votes;
  for (const int shift : {20, 18, 17}) {
    for (const uint64_t quantum : {16, 8}) {
      for (const uint64_t page : {4 << 10, 16 << 10, 64 << 10})
        votes.push_back({{shift, quantum, page}});
    }
  }
  int most = 0;
  for (auto extent = extents.begin(); extent != extents.end() && most < kMostVoters; ++extent) {
    const uint64_t bits = memory.Word(extent->record);
    for (auto& [layout, used, fitting] : votes) {
      if (layout.ClassIn(bits) != extent->entry >> 48 || layout.StateIn(bits) != 0) continue;
      most = std::max(most, ++used);
      const uint64_t size = layout.SizeOf(layout.ClassIn(bits));
      const uint64_t bytes = memory.Word(extent->record + 16) & -layout.page;
      fitting += JemallocLayout::IsSlab(bits)
                     ? size < 4 * layout.page && bytes == std::lcm(size, layout.page)
                     : bytes == size || bytes == size + layout.page;
    }
  }
  const Vote best = std::ranges::max(votes, {}, &Vote::fitting);
  if (4 * best.fitting <= 3 * best.used) return std::nullopt;
  return best.layout;
}

}  // namespace

// A base block has the address of every slab and large block. It starts with its size, the next
// such block, eight bytes of flags, and the address and size of its own unused rest.
AddressRange FindBaseBlock(MemoryReader& memory, uint64_t start, uint64_t size, int word_size) {
  if (size == 0 || (start | size) % kBaseAlignment != 0) return {};
  const uint64_t rest_field = start + 2 * word_size + sizeof(uint64_t);
  const std::optional<uint64_t> rest = memory.ReadWord(rest_field, word_size);
  const std::optional<uint64_t> rest_size = memory.ReadWord(rest_field + word_size, word_size);
  if (!rest || !rest_size || *rest <= rest_field || *rest_size >= size ||
      *rest + *rest_size != start + size) {
    return {};
  }
  return {start + kBaseHeaderBytes, start + size};
}

// The smallest class is 8 bytes. Four follow a quantum apart, and then four for each doubling.
uint64_t JemallocLayout::SizeOf(uint64_t size_class) const {
  constexpr uint64_t kMostDoublings = 40;
  if (quantum > 8 && size_class-- == 0) return 8;
  if (size_class < 4) return (size_class + 1) * quantum;
  return size_class / 4 > kMostDoublings ? 0
                                         : (5 + size_class % 4) * quantum << (size_class / 4 - 1);
}

JemallocRecords ReadJemallocRecords(HeapMemory& memory, const JemallocRecords& earlier) {
  JemallocRecords records = {FindBaseBlocks(memory, earlier.base_blocks)};
  const std::vector<JemallocExtent> extents = FindEntries(memory, records.base_blocks);
  const std::optional<JemallocLayout> layout =
      earlier.layout.page != 0 ? earlier.layout : ChooseLayout(memory, extents);
  if (!layout) return records;
  records.layout = *layout;
  for (JemallocExtent extent : extents) {
    const uint64_t start = memory.Word(extent.record + 8) & -layout->page;
    extent.range = {start, start + (memory.Word(extent.record + 16) & -layout->page)};
    if (memory.IsAnonymous(extent.range)) records.extents.push_back(extent);
  }
  std::ranges::sort(records.extents, {}, &JemallocExtent::range);
  return records;
}

}  // namespace mlbpf
