#include "heaps/descriptor_ledger.h"

#include <fcntl.h>
#include <linux/close_range.h>

#include "absl/strings/str_cat.h"
#include "base/clock.h"

namespace mlbpf {
namespace {

constexpr uint64_t kSweepWaitNs = 1'000'000'000;

// A process that has exited shows no descriptors, yet it leaked them. It loses its executable
// before them, so asking for that last leaves no gap.
std::optional<std::set<uint64_t>> ListDescriptors(const ProcessDir& process) {
  const absl::StatusOr<std::vector<int>> listed = process.List("fd");
  if (!listed.ok() || !process.ReadLink("exe").ok()) return std::nullopt;
  return std::set<uint64_t>(listed->begin(), listed->end());
}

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
  ForgetUntraced(fd);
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
  ForgetUntraced(fd);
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
        {{MemoryErrorKind::kDoubleFree, heap_, closed->first, call.stack, closed->second},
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

std::vector<BadRelease> DescriptorLedger::TakeAllDue(uint64_t now_ns) {
  std::vector<BadRelease> releases;
  while (std::optional<BadRelease> release = TakeDue(now_ns)) releases.push_back(*release);
  return releases;
}

void DescriptorLedger::ForgetUntraced(int fd) {
  untraced_.erase(fd);
  if (inherited_) inherited_->erase(fd);
}

void DescriptorLedger::Inherit(const ProcessDir& process) { inherited_ = ListDescriptors(process); }

void DescriptorLedger::FollowList(const std::set<uint64_t>& listed) {
  const auto is_gone = [&](const auto& entry) { return !listed.contains(entry.first); };
  for (const auto& entry : open_) {
    if (is_gone(entry)) counts_.CountRelease(entry.second.block);
  }
  std::erase_if(open_, is_gone);
  std::erase_if(untraced_, is_gone);
  if (!inherited_) return;
  std::erase_if(*inherited_, [&](uint64_t fd) { return !listed.contains(fd); });
  for (const uint64_t fd : listed) {
    if (open_.contains(fd) || inherited_->contains(fd)) continue;
    untraced_.try_emplace(fd, Descriptor{{heap_, fd, 1, StackId{}, MonotonicNanos()}});
  }
}

std::map<uint64_t, std::string> DescriptorLedger::Reconcile(const ProcessDir& process) {
  if (const auto listed = ListDescriptors(process)) FollowList(*listed);
  std::map<uint64_t, std::string> targets;
  for (auto* descriptors : {&open_, &untraced_}) {
    for (auto& [fd, descriptor] : *descriptors) {
      descriptor.target = process.ReadLink(absl::StrCat("fd/", fd)).value_or(descriptor.target);
      if (!descriptor.target.empty()) targets[fd] = descriptor.target;
    }
  }
  return targets;
}

std::vector<RawBlock> DescriptorLedger::Blocks() const {
  std::vector<RawBlock> blocks;
  for (const auto* descriptors : {&open_, &untraced_}) {
    for (const auto& [fd, descriptor] : *descriptors) blocks.push_back(descriptor.block);
  }
  return blocks;
}

std::vector<RawSite> DescriptorLedger::Sites() const {
  SiteCounts counts = counts_;
  for (const auto& [fd, descriptor] : untraced_) counts.CountAllocation(descriptor.block);
  return counts.Sites();
}

}  // namespace mlbpf
