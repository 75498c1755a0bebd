// Monitors every process where BPF is missing or refused: by the kernel's counters, and by walks of
// their heaps within the budget. It finds losses and holders, but no lines and no bad frees.
#pragma once

#include <sys/types.h>

#include <deque>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "analysis/explanation.h"
#include "analysis/growth.h"
#include "base/random_id.h"
#include "base/worker_pool.h"
#include "budget/walk_scheduler.h"
#include "collector/monitored_process.h"
#include "collector/options.h"
#include "collector/pending_processes.h"
#include "collector/process_keys.h"
#include "collector/removed_processes.h"
#include "collector/snapshot_maker.h"
#include "collector/system_monitor.h"
#include "collector/walk_job.h"
#include "proc/low_memory.h"

namespace mlbpf {

class WalkingMonitor final : public SystemMonitor, public SnapshotMaker {
 public:
  struct Setup {
    CollectorOptions options;
    MonitorPolicy policy;
    RemovedProcesses removed;
    std::shared_ptr<ElfReader> reader;
    std::shared_ptr<Symbolizer> symbolizer;
    std::string why_no_probes;
  };

  explicit WalkingMonitor(Setup setup);
  ~WalkingMonitor() override;

  bool Advance() override { return false; }
  void SetPolicy(MonitorPolicy policy) override;
  absl::Status Add(pid_t pid) override;
  absl::Status Remove(pid_t pid) override;
  MonitorStatus Status() const override;
  void Recall(Snapshot& earlier) override;

  void Tick() override;
  bool CoversWholeMachine() const override { return true; }
  void SetSuppressions(Suppressions rules) override {
    setup_.options.suppressions = std::move(rules);
  }
  void RecallTrends(Snapshot earlier) override { growth_.Observe(earlier); }
  bool TakeNewLoss() override { return std::exchange(has_news_, false); }
  Snapshot TakeSnapshot(bool with_blocks, absl::Duration interval) override;
  Snapshot Finish() override { return TakeSnapshot(false, absl::InfiniteDuration()); }

 private:
  bool Adopt(pid_t pid);
  void Retire(pid_t pid);
  bool MayWalk(pid_t pid) const;
  void ReadActivity();
  void StartWalk(pid_t pid);
  void CollectWalk();
  Process Describe(const MonitoredProcess& monitored) const;

  Setup setup_;
  MonitoredProcesses processes_;
  PendingProcesses pending_;
  ProcessKeys keys_;
  std::map<pid_t, Explanation> explanations_;
  std::deque<Process> ended_;  // Only those with findings.
  WalkScheduler schedule_;
  GrowthTracker growth_;
  LowMemoryAlarm low_memory_;
  const uint64_t trace_id_ = NewRandomId();
  int snapshots_ = 0;
  bool has_news_ = false;
  std::shared_ptr<WalkJob> walk_;  // One runs at a time.
  std::future<void> walked_;
  WorkerPool workers_{/*at_once=*/2, /*most_threads=*/16};
};

}  // namespace mlbpf
