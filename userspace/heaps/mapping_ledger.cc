#include "heaps/mapping_ledger.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace mlbpf {
namespace {

AddressRange Pages(uint64_t start, uint64_t length) {
  const uint64_t page = getpagesize();
  return {start, start + (length + page - 1) / page * page};
}

AddressRange RangeOf(const RawBlock& block) { return {block.address, block.address + block.size}; }

}  // namespace

MappingLedger::MappingLedger(HeapId heap, int word_size)
    : heap_(heap), word_mask_(word_size == 4 ? UINT32_MAX : UINT64_MAX) {}

void MappingLedger::Apply(const FinishedCall& call, MappingOwner mapper) {
  const auto [address, length, new_length, flags] = call.arguments;
  if (call.call == SystemCall::kUnmap) {
    // The result is an int, so the register's upper half means nothing.
    if (static_cast<int>(call.result) == 0) Unmap(Pages(address, length), call, call.entered_ns);
    return;
  }
  if (call.result == word_mask_) return;

  if (call.call == SystemCall::kMap) {
    Map(Pages(call.result, length), call, mapper);
  } else if (call.call == SystemCall::kRemap) {
    if (!(flags & MREMAP_DONTUNMAP)) Unmap(Pages(address, length), call, call.entered_ns);
    Map(Pages(call.result, new_length), call, mapper);
  } else if (call.call == SystemCall::kMoveBreak) {
    const uint64_t new_break = (call.result + call.arguments[0]) & word_mask_;
    if (new_break > call.result) {
      Map({call.result, new_break}, call, mapper);
    } else {
      Unmap({new_break, call.result}, call, call.entered_ns);
    }
  }
}

// Whatever was recorded there is gone: MAP_FIXED replaced it, or its release is yet to arrive.
void MappingLedger::Map(AddressRange range, const FinishedCall& call, MappingOwner mapper) {
  if (range.size() == 0) return;
  Unmap(range, call, UINT64_MAX);
  const RawBlock block = {heap_,      range.start,      range.size(),
                          call.stack, call.returned_ns, call.thread};
  mappings_[range.start] = {block, mapper};
  if (mapper == MappingOwner::kProgram) counts_.CountAllocation(block);
}

void MappingLedger::Unmap(AddressRange range, const FinishedCall& call, uint64_t born_by_ns) {
  if (range.size() == 0) return;
  auto next = mappings_.upper_bound(range.start);
  if (next != mappings_.begin()) --next;
  while (next != mappings_.end() && next->first < range.end) {
    const Mapping old = next->second;
    const AddressRange held = RangeOf(old.block);
    if (!held.Overlaps(range) || old.block.born_ns > born_by_ns) {
      ++next;
      continue;
    }
    next = mappings_.erase(next);
    int pieces = 0;
    uint64_t released = held.size();
    for (const AddressRange rest : {AddressRange{held.start, range.start}, {range.end, held.end}}) {
      if (rest.start >= rest.end) continue;
      RawBlock& piece = mappings_.emplace(rest.start, old).first->second.block;
      piece.address = rest.start;
      piece.size = rest.size();
      released -= rest.size();
      ++pieces;
    }
    if (old.mapper != MappingOwner::kProgram) continue;
    if (pieces == 0) {
      counts_.CountRelease(old.block, call);
    } else {
      counts_.CountCut(old.block, released, pieces == 2);
    }
  }
}

std::vector<RawBlock> MappingLedger::Blocks() const {
  std::vector<RawBlock> blocks;
  for (const auto& [start, mapping] : mappings_) {
    if (mapping.mapper == MappingOwner::kProgram) blocks.push_back(mapping.block);
  }
  return blocks;
}

std::vector<AddressRange> MappingLedger::AllocatorMemory() const {
  std::vector<AddressRange> ranges;
  for (const auto& [start, mapping] : mappings_) {
    if (mapping.mapper != MappingOwner::kAllocator) continue;
    if (ranges.empty() || ranges.back().end != start) ranges.push_back({start, start});
    ranges.back().end += mapping.block.size;
  }
  return ranges;
}

}  // namespace mlbpf
