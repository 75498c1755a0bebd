#include "allocators/jemalloc_caches.h"

#include <algorithm>
#include <utility>

namespace mlbpf {
namespace {

constexpr uint64_t kBinBytes = 24;
constexpr size_t kFewestBins = 24;
constexpr size_t kMostBins = 128;
constexpr uint64_t kLargestStack = 32 << 10;

// In version 5.3, a bin is the top of its stack, a count, and the low bits of three more addresses.
// `bin` is the address of its pointer, and each range in the result holds cached blocks.
std::vector<AddressRange> ReadStacks(HeapMemory& memory, uint64_t bin) {
  std::vector<AddressRange> stacks;
  for (; stacks.size() < kMostBins; bin += kBinBytes) {
    const uint64_t top = memory.Word(bin);
    const uint64_t start = top - static_cast<uint16_t>(top - memory.Number(bin + 18, 2));
    const uint64_t end = top + static_cast<uint16_t>(memory.Number(bin + 20, 2) - top);
    if (top == 0 || top % 8 != 0 || end % 8 != 0 || end - start > kLargestStack ||
        (!stacks.empty() && start != stacks.back().end)) {
      break;
    }
    stacks.push_back({top, end});
  }
  return stacks;
}

// Before that, a bin was its lowest and its present number of blocks, a count, and its stack's end.
std::vector<AddressRange> ReadOlderStacks(HeapMemory& memory, uint64_t bin) {
  std::vector<AddressRange> stacks;
  for (; stacks.size() < kMostBins; bin += kBinBytes) {
    const uint64_t end = memory.Word(bin);
    const uint64_t count = memory.Number(bin - 12, 4);
    const auto lowest = static_cast<int32_t>(memory.Number(bin - 16, 4));
    const uint64_t room = stacks.empty() ? kLargestStack : end - stacks.back().end;
    if (end % 8 != 0 || end < kLargestStack || room == 0 || room > kLargestStack ||
        8 * count > room || lowest < -1 || lowest > static_cast<int64_t>(count)) {
      break;
    }
    stacks.push_back({end - 8 * count, end});
  }
  return stacks;
}

std::vector<AddressRange> ReadCache(HeapMemory& memory, uint64_t bin) {
  for (const auto read : {ReadStacks, ReadOlderStacks}) {
    std::vector<AddressRange> stacks = read(memory, bin);
    if (stacks.size() >= kFewestBins && stacks.front().end < stacks.back().end) return stacks;
  }
  return {};
}

}  // namespace

void JemallocCaches::BeginPass(HeapMemory& memory) {
  cached_.clear();
  slot_ends_.clear();
  next_cached_ = next_end_ = 0;
  for (const uint64_t bin : std::exchange(found_, {})) {
    memory.Refresh();
    const std::vector<AddressRange> stacks = ReadCache(memory, bin);
    if (stacks.empty()) continue;
    slot_ends_.push_back(stacks.back().end);
    for (const AddressRange& stack : stacks) {
      for (uint64_t slot = stack.start; slot < stack.end; slot += 8)
        cached_.push_back(memory.Word(slot));
    }
  }
  std::ranges::sort(cached_);
  std::ranges::sort(slot_ends_);
}

void JemallocCaches::Search(HeapMemory& memory, AddressRange range) {
  for (uint64_t bin = range.start; bin < range.end; bin += 8) {
    const uint64_t pointer = memory.Word(bin);
    if (pointer < kLargestStack || memory.Word(bin + kBinBytes) - pointer > 2 * kLargestStack ||
        memory.Word(bin + 2 * kBinBytes) - pointer > 3 * kLargestStack ||
        (!found_.empty() && bin < found_.back() + kMostBins * kBinBytes)) {
      continue;
    }
    if (!ReadCache(memory, bin).empty()) found_.push_back(bin);
  }
}

bool JemallocCaches::IsCached(uint64_t block) {
  while (next_cached_ < cached_.size() && cached_[next_cached_] < block) ++next_cached_;
  return next_cached_ < cached_.size() && cached_[next_cached_] == block;
}

uint64_t JemallocCaches::EndOfSlots(AddressRange block) {
  while (next_end_ < slot_ends_.size() && slot_ends_[next_end_] <= block.start) ++next_end_;
  return next_end_ < slot_ends_.size() && slot_ends_[next_end_] <= block.end ? slot_ends_[next_end_]
                                                                             : 0;
}

}  // namespace mlbpf
