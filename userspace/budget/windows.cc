// The part of BudgetScheduler that gives busy processes short windows of probes.
#include <sys/types.h>

#include <algorithm>
#include <utility>

#include "budget/action.h"
#include "budget/constants.h"
#include "budget/scheduler.h"

namespace mlbpf {

double BudgetScheduler::ScanCost(const Account& process) {
  return static_cast<double>(process.peak.anon_bytes) * process.scan_cost_per_byte;
}

double BudgetScheduler::RecordingCost(const Account& process) {
  return std::max(ScanCost(process) / 2, kLeastRecordingCost);
}

void BudgetScheduler::OpenWindow() {
  Account* best = nullptr;
  for (auto& [pid, process] : processes_) {
    if (process.state.is_busy && process.phase == Phase::kUnprobed &&
        process.state.rule == ProbeRule::kBudgeted &&
        process.peak.GrowthFrom(process.peak_at_window) > 0 &&
        process.credit.seconds() >= WindowCost(process) &&
        std::ranges::count(starting_, pid) == 0 &&
        (best == nullptr || process.last_window < best->last_window)) {
      best = &process;
    }
  }
  if (best == nullptr) return;
  best->phase = Phase::kAttaching;
  best->period = {.is_window = true, .recording_plan = RecordingCost(*best)};
  ++periods_;
  actions_.push_back({BudgetAction::Kind::kOpenWindow, best->pid,
                      best->credit.seconds() + kWindowOverdraft * WindowCost(*best)});
}

void BudgetScheduler::CloseWindow(double now) {
  if (window_ == nullptr) return;
  Account& process = *std::exchange(window_, nullptr);
  Period& period = process.period;
  period.recorded_seconds = now - period.began;
  period.recording_cost = period.cost;
  // It has calmed down, so it can be traced all the time again.
  if (period.recorded_seconds >= kLongestRecording &&
      period.cost < period.recorded_seconds * Rate() / 2) {
    process.next_try = 0;
  }
  process.phase = Phase::kScanning;
  ++windows_in_scan_;
  actions_.push_back({BudgetAction::Kind::kScanWindow, process.pid});
}

void BudgetScheduler::NoteScanEnded(pid_t pid, double cpu_seconds) {
  Account& process = processes_.at(pid);
  scanning_.Spend(cpu_seconds);
  Detach(process);
  process.peak_at_window = process.peak;
  process.last_window = process.period.began;
}

}  // namespace mlbpf
