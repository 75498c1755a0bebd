// Charges probed processes for their children, and says when those must lose their breakpoints.
//
// A forked child inherits breakpoints, and nothing counts its traps. The kernel takes a perf uprobe
// out of such a child at its first trap, but leaves those of uprobe_multi. So mlbpf clears those as
// soon as it is plain that the child is not about to exec. That takes milliseconds, and a parent
// whose child was at work meanwhile loses its probes.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <vector>

#include "budget/scheduler.h"

namespace mlbpf {

class ForkTracker {
 public:
  explicit ForkTracker(BudgetScheduler& scheduler) : scheduler_(scheduler) {}

  void NoteFork(pid_t child, pid_t parent, bool is_vfork, double time);
  void NoteExec(pid_t pid) { children_.erase(pid); }
  void NoteExit(pid_t pid, double time);

  // The time at which ChildrenToClear next has some. It is infinite while no child has breakpoints.
  double NextClearing() const;
  // They are listed by parent. Answer with NoteCleared for each, and then with NoteClearingDone.
  std::map<pid_t, std::vector<pid_t>> ChildrenToClear(double now) const;
  // Without its processor time, a child is taken to have been at work all its life.
  void NoteCleared(pid_t child, std::optional<double> cpu_seconds, double now);
  void NoteClearingDone(double start, double end);

 private:
  struct Child {
    pid_t parent = 0;  // This may be an earlier ancestor, whose breakpoints it has.
    double forked = 0;
  };

  BudgetScheduler& scheduler_;
  std::map<pid_t, Child> children_;  // These still have breakpoints.
  double next_clearing_ = 0;
};

}  // namespace mlbpf
