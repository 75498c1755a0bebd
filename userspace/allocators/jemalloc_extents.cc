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

std::vector<AddressRange> FindBaseBlocks(HeapMemory& memory) {
  // Only a sanitizer's shadow memory is larger.
  constexpr uint64_t kLargestArea = uint64_t{1} << 40;
  std::vector<AddressRange> blocks;
  for (const MemoryArea& area : memory.areas()) {
    if (!area.may_hold_pointers || area.inode != 0 || area.shared ||
        area.range.size() > kLargestArea)
      continue;
    for (uint64_t start = (area.range.start + kBaseAlignment - 1) & -kBaseAlignment;
         start < area.range.end; start += kBaseAlignment) {
      if (!blocks.empty() && start < blocks.back().end) continue;
      const AddressRange block = FindBaseBlock(memory.reader(), start, memory.Word(start), 8);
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
      if ((extent.size_class() == 0 && !extent.is_slab()) || extent.size_class() > UINT8_MAX ||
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

// A slab is the fewest pages that its slots fill exactly.
std::optional<JemallocLayout> ChooseLayout(HeapMemory& memory,
                                           const std::vector<JemallocExtent>& extents) {
  constexpr size_t kMostVoters = 512;
  std::vector<std::pair<int, JemallocLayout>> votes;
  for (const int shift : {20, 18, 17}) {
    for (const uint64_t quantum : {16, 8}) {
      for (const uint64_t page : {4 << 10, 16 << 10, 64 << 10})
        votes.push_back({0, {shift, quantum, page}});
    }
  }
  size_t voters = 0;
  for (const JemallocExtent& slab : extents) {
    if (!slab.is_slab() || ++voters > kMostVoters) continue;
    for (auto& [count, layout] : votes) {
      count += (memory.Word(slab.record) >> layout.class_shift & UINT8_MAX) == slab.size_class() &&
               (memory.Word(slab.record + 16) & -layout.page) ==
                   std::lcm(layout.SizeOf(slab.size_class()) % (16 * layout.page), layout.page);
    }
  }
  const auto [count, best] =
      std::ranges::max(votes, {}, [](const auto& vote) { return vote.first; });
  if (4 * static_cast<size_t>(count) <= 3 * std::min(voters, kMostVoters)) return std::nullopt;
  return best;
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

JemallocRecords ReadJemallocRecords(HeapMemory& memory) {
  JemallocRecords records = {FindBaseBlocks(memory)};
  const std::vector<JemallocExtent> extents = FindEntries(memory, records.base_blocks);
  const std::optional<JemallocLayout> layout = ChooseLayout(memory, extents);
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
