// Explains the processes that a budget covers. It walks their heaps on other threads when a
// WalkScheduler says so, each time after an aimed window if a line is still to be found, and has
// the page faults of the growing ones recorded.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/explanation.h"
#include "budget/scheduler.h"
#include "budget/walk_scheduler.h"
#include "collector/aimed_window.h"
#include "collector/collector.h"
#include "collector/context.h"
#include "collector/fault_watches.h"
#include "collector/monitored_process.h"
#include "collector/probe_periods.h"
#include "collector/site_finder.h"
#include "collector/walk_job.h"
#include "model/footprint.h"
#include "model/snapshot.h"

namespace mlbpf {

class BudgetedWalks {
 public:
  BudgetedWalks(Collector& collector, BudgetScheduler& scheduler, ProbePeriods& periods,
                MonitoredProcesses& processes);
  BudgetedWalks(const BudgetedWalks&) = delete;
  // Cancels the walks that are under way.
  ~BudgetedWalks();

  void SetShare(double share) { schedule_.SetShare(share); }
  const WalkScheduler& schedule() const { return schedule_; }
  // These follow the scheduler's own.
  void Add(pid_t pid, Footprint size, double born);
  void Remove(pid_t pid);
  void NoteActivity(pid_t pid, Footprint size, double now) {
    schedule_.NoteActivity(pid, size, now);
  }

  // Starts the walks whose windows have ended.
  void Advance();
  void OnTick();
  // Tells whether a walk has found a large loss, or the site of one, since the last call.
  bool TakeNews() { return std::exchange(has_news_, false); }
  // Returns when each process has had a walk that began after it last ran, or one that was under
  // way.
  void WalkAll();

  // Gives a process its inventory and its page sites. `is_last` says that it is not listed again.
  void AddTo(Process& process, bool is_last);
  // Takes up what an earlier service knew of a process that has this key now.
  void Recall(const Process& earlier);

 private:
  struct Walked {
    std::optional<Explanation> explanation;
    std::optional<UntracedMemory> unjudged;
    std::string runtime;
    SiteFinder finder;
    SiteFinder::Aim aim;
    std::vector<uint64_t> known_lost;
  };
  struct RunningWalk {
    std::shared_ptr<WalkJob> job;
    std::future<void> done;
  };

  bool MayWalk(pid_t pid) const;
  bool HasRoom() const;
  // Tells whether the walk must wait for a window.
  bool AwaitsWindow(pid_t pid, double since, double now);
  void Start(pid_t pid, AimedWindow window = {});
  void CollectEnded();
  void TakeResult(const WalkJob& job);
  void SetWindowUse(pid_t pid);

  Collector& collector_;
  CollectorContext& context_;
  BudgetScheduler& scheduler_;
  ProbePeriods& periods_;
  MonitoredProcesses& processes_;
  const bool walks_;
  WalkScheduler schedule_;
  FaultWatches faults_{collector_, scheduler_};
  std::map<pid_t, Walked> walked_;            // Most processes have no entry.
  std::vector<RunningWalk> running_;          // Some may have been cancelled.
  std::map<pid_t, double> asked_for_window_;  // Since when.
  bool has_news_ = false;
};

}  // namespace mlbpf
