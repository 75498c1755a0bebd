#include "budget/fork_tracker.h"

#include <algorithm>
#include <limits>

#include "budget/constants.h"

namespace mlbpf {

void ForkTracker::NoteFork(pid_t child, pid_t parent, bool is_vfork, double time) {
  // A child that has not been cleared yet passes the breakpoints on.
  if (const auto heir = children_.find(parent); heir != children_.end())
    parent = heir->second.parent;
  if (!scheduler_.IsProbed(parent)) return;
  scheduler_.Charge(parent, kTrapsPerFork * scheduler_.settings().trap_seconds);
  if (!is_vfork && !scheduler_.settings().uses_perf_uprobes) children_[child] = {parent, time};
}

void ForkTracker::NoteExit(pid_t pid, double time) {
  if (children_.contains(pid)) NoteCleared(pid, std::nullopt, time);
}

double ForkTracker::NextClearing() const {
  double oldest = std::numeric_limits<double>::infinity();
  for (const auto& [pid, child] : children_) oldest = std::min(oldest, child.forked);
  return std::max(oldest + kSecondsToExec, next_clearing_);
}

std::map<pid_t, std::vector<pid_t>> ForkTracker::ChildrenToClear(double now) const {
  std::map<pid_t, std::vector<pid_t>> families;
  if (now < NextClearing()) return families;
  for (const auto& [pid, child] : children_) families[child.parent].push_back(pid);
  return families;
}

void ForkTracker::NoteCleared(pid_t pid, std::optional<double> cpu_seconds, double now) {
  const Child child = children_.extract(pid).mapped();
  if (!scheduler_.IsProbed(child.parent)) return;
  scheduler_.NoteChildWork(child.parent, cpu_seconds.value_or(now - child.forked));
}

void ForkTracker::NoteClearingDone(double start, double end) {
  next_clearing_ = start + (end - start) / kClearingShare;
}

}  // namespace mlbpf
