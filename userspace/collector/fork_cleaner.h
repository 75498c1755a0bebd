// Takes inherited breakpoints out of forked children, when the ForkTracker says so.
#pragma once

#include "absl/time/time.h"
#include "base/clock.h"
#include "budget/fork_tracker.h"
#include "budget/scheduler.h"
#include "collector/probe_periods.h"
#include "probes/events.h"

namespace mlbpf {

class ForkCleaner {
 public:
  ForkCleaner(BudgetScheduler& scheduler, ProbePeriods& periods)
      : scheduler_(scheduler), periods_(periods), forks_(scheduler) {}

  // Takes every fork, exec and exit.
  void Note(const ProcessChange& change);
  void Advance();
  absl::Duration PollTimeout() const {
    return absl::Seconds(forks_.NextClearing() - MonotonicSeconds());
  }

 private:
  BudgetScheduler& scheduler_;
  ProbePeriods& periods_;
  ForkTracker forks_;
};

}  // namespace mlbpf
