#include "session/fork_guard.h"

#include <algorithm>
#include <limits>

#include "base/clock.h"

namespace mlbpf {
namespace {

// What a child is taken to have cost that execs at once.
constexpr double kTrapsPerFork = 500;
constexpr double kSecondsToExec = 0.003;
// A child that has run for longer than this with breakpoints may have been slowed noticeably.
constexpr double kHarmlessSeconds = 0.005;
// Clearing holds up every fork on the machine, so it gets at most this share of the time.
constexpr double kClearingShare = 0.2;

}  // namespace

Subject* ForkGuard::ProbedParent(pid_t pid) {
  const auto parent = subjects_.find(pid);
  return parent != subjects_.end() && parent->second.IsProbed() ? &parent->second : nullptr;
}

void ForkGuard::Note(const ProcessChange& change) {
  using Kind = ProcessChange::Kind;
  const double time = static_cast<double>(change.time_ns) / 1e9;
  if (change.kind == Kind::kFork || change.kind == Kind::kVfork) {
    // A child that has not been cleared yet passes the breakpoints on.
    const auto heir = children_.find(change.other);
    const pid_t origin = heir != children_.end() ? heir->second.parent : change.other;
    Subject* parent = change.serial != 0 ? ProbedParent(origin) : nullptr;
    if (parent == nullptr) return;
    stints_.Charge(*parent, kTrapsPerFork * stints_.cost().seconds);
    if (change.kind == Kind::kFork && method_ == LinkMethod::kMulti) {
      children_[change.pid] = {origin, time};
    }
    return;
  }
  if (change.kind == Kind::kAnchorExit) return;
  if (const auto child = children_.extract(change.pid); child && change.kind == Kind::kExit) {
    ChargeForChild(child.mapped().parent, time - child.mapped().forked);
  }
}

void ForkGuard::ChargeForChild(pid_t pid, double seconds) {
  Subject* parent = ProbedParent(pid);
  if (parent == nullptr) return;
  stints_.Charge(*parent, seconds);
  if (seconds <= kHarmlessSeconds || parent->treatment == Treatment::kPinned) return;
  rationer_.MakeBusy(*parent);
  parent->slows_children = true;
}

absl::Duration ForkGuard::Patience() const {
  if (children_.empty()) return absl::InfiniteDuration();
  double oldest = std::numeric_limits<double>::max();
  for (const auto& [pid, child] : children_) oldest = std::min(oldest, child.forked);
  return absl::Seconds(std::max(oldest + kSecondsToExec, next_clearing_) - MonotonicSeconds());
}

void ForkGuard::Advance() {
  if (Patience() > absl::ZeroDuration()) return;
  std::map<pid_t, std::vector<pid_t>> families;
  for (const auto& [pid, child] : children_) families[child.parent].push_back(pid);
  const double start = MonotonicSeconds();
  for (const auto& [pid, children] : families) {
    // The probes of one that has lost them have come off its children too.
    Subject* parent = ProbedParent(pid);
    const double began = MonotonicSeconds();
    const bool is_cleared = parent == nullptr || parent->stint->process->ClearChildren().ok();
    if (parent != nullptr) stints_.Charge(*parent, MonotonicSeconds() - began);
    for (const pid_t child : children) {
      const double age = MonotonicSeconds() - children_.extract(child).mapped().forked;
      // One that has ended meanwhile may have been at work all its life.
      const std::optional<uint64_t> cpu_ns = is_cleared ? ReadCpuTime(child) : std::nullopt;
      ChargeForChild(pid, cpu_ns ? static_cast<double>(*cpu_ns) / 1e9 : age);
    }
  }
  next_clearing_ = start + (MonotonicSeconds() - start) / kClearingShare;
}

}  // namespace mlbpf
