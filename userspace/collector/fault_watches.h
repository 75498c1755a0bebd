// Records the page faults of the processes that grow fastest, within their budget.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "analysis/explanation.h"
#include "base/status.h"
#include "budget/scheduler.h"
#include "collector/collector.h"
#include "collector/walk_job.h"
#include "heaps/runtime_stacks.h"
#include "model/site.h"
#include "model/snapshot.h"
#include "model/stack.h"
#include "probes/fault_recorder.h"
#include "probes/probed_process.h"

namespace mlbpf {

class FaultWatches {
 public:
  FaultWatches(Collector& collector, BudgetScheduler& scheduler)
      : collector_(collector), scheduler_(scheduler) {}
  FaultWatches(const FaultWatches&) = delete;
  ~FaultWatches();

  // Call it about once a second with those that may be watched, fastest first. It starts at most
  // one more, and only if `may_start`.
  void OnTick(const std::vector<pid_t>& growing, bool may_start);
  void Remove(pid_t pid);

  // Adds its largest sites. With `is_last`, they include its very latest faults.
  void AddSites(Process& process, bool is_last);
  // The sites that first touched the blocks that a walk has found lost.
  std::vector<Lead> LeadsFor(const WalkJob& job);

 private:
  struct Pruned {
    std::vector<PageTouch> touches;
    int64_t context_switches = 0;
  };
  struct Watch {
    ProbedProcess* process = nullptr;
    RuntimeStacks* stacks = nullptr;
    std::unique_ptr<FaultRecorder> recorder;
    FaultRecorder::Counts charged;
    std::optional<int64_t> charged_switches;
    // Every fault has been recorded since the first, and each on a sampled page since the second.
    uint64_t all_since_ns = 0;
    uint64_t samples_since_ns = 0;

    std::vector<PageTouch> touches;  // Pruned ones, and then those that have come since.
    size_t unpruned = 0;             // How many of the last no pruning has seen.
    std::future<Pruned> pruning;
    double last_pruned = 0;
    std::vector<Site> sites;
    std::set<StackRef> reusing;
  };

  absl::Status Start(pid_t pid);
  void Collect(Watch& watch);
  void Charge(pid_t pid, Watch& watch);
  void Prune(pid_t pid, Watch& watch);
  void PruneNow(Watch& watch);
  // Puts them in the place of the touches that they were made from, and lists their sites.
  void KeepPruned(Watch& watch, const std::vector<PageTouch>& pruned);

  Collector& collector_;
  BudgetScheduler& scheduler_;
  std::map<pid_t, Watch> watches_;
  std::set<pid_t> refused_;
};

}  // namespace mlbpf
