// Connects the budget to the probes. It carries out the scheduler's actions, and tells the
// scheduler what the probes cost. A period is one unbroken time for which a process carries probes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "base/status.h"
#include "budget/action.h"
#include "budget/scheduler.h"
#include "collector/aimed_window.h"
#include "collector/collector.h"
#include "collector/monitored_process.h"
#include "collector/process_state.h"
#include "collector/process_tracker.h"
#include "model/snapshot.h"
#include "probes/probed_process.h"
#include "probes/process_events.h"
#include "probes/trap_cost.h"

namespace mlbpf {

class ProbePeriods {
 public:
  ProbePeriods(Collector& collector, ProcessEvents& process_events, BudgetScheduler& scheduler,
               MonitoredProcesses& processes, TrapCost cost)
      : collector_(collector),
        process_events_(process_events),
        scheduler_(scheduler),
        processes_(processes),
        cost_(cost) {}

  const TrapCost& cost() const { return cost_; }
  // Carries out all that the scheduler has decided. `state` is that of a process that is detached.
  void RunActions(const ProcessState& state = {});
  // Tells the scheduler of all traps so far, and of the processes that have become untraceable.
  void ReportCosts();
  // Tells it of the window's traps, and of the probes and scans that have ended.
  void ReportProgress();

  // The probes of a process, or null unless they are on.
  ProbedProcess* ProbesOf(pid_t pid) const;
  // It is probed, and not just for a window.
  bool IsTraced(pid_t pid) const;
  // Tells whether a window has proved a loss at a new site since the last call.
  bool TakeNewLoss() { return std::exchange(has_new_loss_, false); }
  // Gives the aimed windows that have ended since the last call. One that failed is empty.
  std::map<pid_t, AimedWindow> TakeAimedWindows() { return std::exchange(aimed_windows_, {}); }

  // These are the steps of a snapshot. The first starts the scans for which time can be spared.
  void StartScans(bool with_blocks);
  void AwaitScans();
  // Describes a traced process, with what earlier periods have proved.
  Process Describe(pid_t pid, bool with_blocks);

 private:
  struct ProbePeriod {
    ProbedProcess* process = nullptr;
    ProcessTracker* tracker = nullptr;  // It is null while only the last traps are being counted.
    bool is_window = false;
    bool is_aimed = false;
    uint64_t began_ns = 0;
    bool is_being_scanned = false;  // This is only for a window.
    Traps counted;
    double scan_began = 0;
    std::optional<uint64_t>
        scanned_cpu_ns;  // The process had used this when its last good scan began.
    // What it showed last holds for as long as the process does not run.
    std::optional<Process> description;
    uint64_t described_cpu_ns = 0;
  };

  void ReportEndedScans();
  void Attach(const BudgetAction& action);
  absl::Status PutProbesOn(const BudgetAction& action);
  void SetLimit(const ProbePeriod& period, std::optional<double> seconds) const;
  void CountTraps(pid_t pid);
  void ScanWindow(pid_t pid);
  void Detach(const BudgetAction& action, const ProcessState& state);
  AimedWindow ReadAimedWindow(const ProbePeriod& period, uint64_t ended_ns);
  Process TakeSample(ProbePeriod& period, const ProcessState& state, MonitoredProcess& monitored);
  void StopCounting(pid_t pid);

  Collector& collector_;
  ProcessEvents& process_events_;
  BudgetScheduler& scheduler_;
  MonitoredProcesses& processes_;
  const TrapCost cost_;
  std::map<pid_t, ProbePeriod> periods_;
  bool has_new_loss_ = false;
  std::map<pid_t, AimedWindow> aimed_windows_;
};

}  // namespace mlbpf
