#include "heaps/error_log.h"

#include <algorithm>

#include "base/units.h"
#include "model/site.h"

namespace mlbpf {
namespace {

std::string Detail(const BadRelease& release) {
  if (release.kind == MemoryErrorKind::kMismatchedFree) {
    return release.made_by + " released by " + release.released_by;
  }
  if (release.kind == MemoryErrorKind::kDoubleFree) return "";
  if (!release.known) return release.heap == kMallocHeapId ? "not an allocated block" : "not open";
  const auto offset = static_cast<int64_t>(release.address - release.known->block.address);
  return FormatCount(offset, "byte") + " inside a block";
}

}  // namespace

const MemoryError* ErrorLog::Add(const BadRelease& release, const std::string& heap,
                                 bool uncertain) {
  MemoryError finding = {.kind = release.kind,
                         .heap = heap,
                         .address = release.address,
                         .uncertain = uncertain,
                         .detail = Detail(release),
                         .stack = stacks_.Get(release.stack)};
  if (const std::optional<RawFreedBlock>& known = release.known) {
    finding.size = known->block.size;
    if (known->block.stack != StackId{}) finding.alloc_stack = stacks_.Get(known->block.stack);
    if (known->free_stack != StackId{}) finding.free_stack = stacks_.Get(known->free_stack);
  }

  const Key key = {finding.kind, release.heap, finding.stack, finding.alloc_stack,
                   finding.free_stack};
  return Count(key, std::move(finding));
}

const MemoryError* ErrorLog::Add(const Overflow& overflow, bool uncertain) {
  MemoryError finding = {
      .kind = MemoryErrorKind::kOverflow,
      .heap = kMallocHeap,
      .address = overflow.block.address,
      .uncertain = uncertain,
      .size = overflow.block.size,
      .stack = overflow.writer == StackId{} ? unseen_ : stacks_.Get(overflow.writer),
      .alloc_stack = stacks_.Get(overflow.block.stack),
      .overrun = std::max<uint64_t>(overflow.extent, 1)};
  if (overflow.release != StackId{}) finding.free_stack = stacks_.Get(overflow.release);
  finding.detail = "written at least " + FormatCount(*finding.overrun, "byte") + " past its end";
  if (overflow.header_is_damaged) finding.detail += ", into the allocator's header";

  Overflowed& known = overflowed_[finding.address];
  const MemoryError* added = nullptr;
  if (known.born_ns != overflow.block.born_ns) {
    known = {overflow.block.born_ns,
             {finding.kind, kMallocHeapId, finding.stack, finding.alloc_stack, nullptr}};
    added = Count(known.key, finding);
  }
  // The finding shows the block that was overrun furthest.
  const auto position = positions_.find(known.key);
  if (position != positions_.end() && findings_[position->second].overrun < finding.overrun) {
    MemoryError& shown = findings_[position->second];
    std::tie(shown.address, shown.size, shown.overrun, shown.detail) =
        std::tie(finding.address, finding.size, finding.overrun, finding.detail);
  }
  return added;
}

const MemoryError* ErrorLog::Count(const Key& key, MemoryError finding) {
  if (const auto earlier = positions_.find(key); earlier != positions_.end()) {
    ++findings_[earlier->second].count;
    findings_[earlier->second].uncertain &= finding.uncertain;
    return nullptr;
  }
  if (findings_.size() == kMaxFindings) {
    ++left_out_;
    return nullptr;
  }
  positions_.emplace(key, findings_.size());
  return &findings_.emplace_back(std::move(finding));
}

}  // namespace mlbpf
