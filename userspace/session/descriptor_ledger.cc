#include "session/descriptor_ledger.h"

#include <fcntl.h>
#include <linux/close_range.h>

#include "absl/strings/str_cat.h"

namespace mlbpf {
namespace {

constexpr uint64_t kSweepWaitNs = 1'000'000'000;

}  // namespace

std::optional<BadRelease> DescriptorLedger::Apply(const FinishedCall& call) {
  // These are ints, so the upper half of each register means nothing.
  const auto result = static_cast<int>(call.result);
  const auto first = static_cast<int>(call.arguments[0]);
  const auto second = static_cast<int>(call.arguments[1]);

  if (call.call == SystemCall::kClose && first >= 0) {
    // Linux releases the number even when close reports an I/O error.
    if (result == 0 || open_.contains(first)) {
      Close(first, call);
    } else {
      JudgeFailedClose(first, call);
    }
  }
  if (result < 0) return TakeDue(call.returned_ns);

  switch (call.call) {
    case SystemCall::kOpen:
      Open(result, call);
      break;
    case SystemCall::kOpenPair:
      Open(static_cast<int>(call.out), call);
      Open(static_cast<int>(call.out >> 32), call);
      break;
    case SystemCall::kDuplicateOnto:
      if (first != second) Open(result, call);
      break;
    case SystemCall::kControl:
      if (second == F_DUPFD || second == F_DUPFD_CLOEXEC) Open(result, call);
      break;
    case SystemCall::kSignalFd:
      if (first == -1) Open(result, call);
      break;
    case SystemCall::kCloseRange:
      if (!(call.arguments[2] & CLOSE_RANGE_CLOEXEC)) CloseRange(first, second, call);
      break;
    default:
      break;
  }
  return TakeDue(call.returned_ns);
}

// Whatever had the number is gone: dup2 replaced it, or its close is yet to arrive.
void DescriptorLedger::Open(int fd, const FinishedCall& call) {
  const RawBlock block = {heap_,      static_cast<uint64_t>(fd), 1,
                          call.stack, call.returned_ns,          call.thread};
  if (const auto old = open_.extract(fd)) counts_.CountRelease(old.mapped().block, call);
  closed_.erase(fd);
  open_[fd] = {block};
  counts_.CountAllocation(block);
}

void DescriptorLedger::Close(int fd, const FinishedCall& call) {
  RawBlock block = {heap_, static_cast<uint64_t>(fd), 1};
  if (const auto open = open_.find(fd); open != open_.end()) {
    block = open->second.block;
    if (block.born_ns > call.entered_ns) return;
    counts_.CountRelease(block);
    open_.erase(open);
  } else if (closed_.contains(fd) && closed_[fd].freed_ns > call.entered_ns) {
    return;
  }
  closed_[fd] = {block, call.stack, call.returned_ns};
}

void DescriptorLedger::CloseRange(uint32_t first, uint32_t last, const FinishedCall& call) {
  for (auto next = open_.lower_bound(first); next != open_.end() && next->first <= last;) {
    Close(static_cast<int>(next++->first), call);
  }
}

void DescriptorLedger::JudgeFailedClose(int fd, const FinishedCall& call) {
  const auto closed = closed_.find(fd);
  if (closed == closed_.end()) {
    sweepers_.insert(call.stack);
  } else {
    suspects_.push_back(
        {{FindingKind::kDoubleFree, heap_, closed->first, call.stack, closed->second},
         call.returned_ns + kSweepWaitNs});
  }
}

std::optional<BadRelease> DescriptorLedger::TakeDue(uint64_t now_ns) {
  while (!suspects_.empty() && suspects_.front().due_ns <= now_ns) {
    BadRelease release = std::move(suspects_.front().release);
    suspects_.pop_front();
    if (!sweepers_.contains(release.stack)) return release;
  }
  return std::nullopt;
}

std::vector<BadRelease> DescriptorLedger::Settle(uint64_t now_ns) {
  std::vector<BadRelease> releases;
  while (std::optional<BadRelease> release = TakeDue(now_ns)) releases.push_back(*release);
  return releases;
}

std::map<uint64_t, std::string> DescriptorLedger::Reconcile(const ProcessDir& process) {
  std::map<uint64_t, std::string> targets;
  std::vector<uint64_t> missing;
  for (auto& [fd, descriptor] : open_) {
    const absl::StatusOr<std::string> target = process.ReadLink(absl::StrCat("fd/", fd));
    if (target.ok()) descriptor.target = *target;
    if (absl::IsNotFound(target.status())) missing.push_back(fd);
    if (!descriptor.target.empty()) targets[fd] = descriptor.target;
  }
  // A process that has exited shows no descriptors, yet it leaked them. It loses its executable
  // before them, so asking last leaves no gap.
  if (!process.ReadLink("exe").ok()) return targets;
  for (const uint64_t fd : missing) {
    counts_.CountRelease(open_.extract(fd).mapped().block);
    targets.erase(fd);
  }
  return targets;
}

std::vector<RawBlock> DescriptorLedger::Blocks() const {
  std::vector<RawBlock> blocks;
  blocks.reserve(open_.size());
  for (const auto& [fd, descriptor] : open_) blocks.push_back(descriptor.block);
  return blocks;
}

}  // namespace mlbpf
