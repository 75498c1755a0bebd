#include "session/error_log.h"

#include "base/units.h"

namespace mlbpf {
namespace {

std::string Detail(const BadRelease& release) {
  if (release.kind == FindingKind::kMismatchedFree) {
    return release.made_by + " released by " + release.released_by;
  }
  if (release.kind == FindingKind::kDoubleFree) return "";
  if (!release.known) return release.heap == kMallocHeapId ? "not an allocated block" : "not open";
  const auto offset = static_cast<int64_t>(release.address - release.known->block.address);
  return FormatCount(offset, "byte") + " inside a block";
}

}  // namespace

const Finding* ErrorLog::Add(const BadRelease& release, const std::string& heap, bool uncertain) {
  Finding finding = {.kind = release.kind,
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

  const auto key = std::tuple(finding.kind, release.heap, finding.stack, finding.alloc_stack,
                              finding.free_stack);
  if (const auto earlier = positions_.find(key); earlier != positions_.end()) {
    ++findings_[earlier->second].count;
    findings_[earlier->second].uncertain &= uncertain;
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
