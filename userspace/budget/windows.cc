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

bool BudgetScheduler::AskForAimedWindow(pid_t pid, double seconds) {
  Account& process = processes_.at(pid);
  const bool can_come = process.state.is_busy && process.state.rule == ProbeRule::kBudgeted;
  process.aimed_seconds = can_come ? std::min(seconds, kLongestRecording) : 0;
  return can_come;
}

// A site that is likely already is not worth an overdraft, so its window saves for a slow scan.
double BudgetScheduler::SavingForProof(const Account& process) {
  return WindowCost(process) * (process.window_use == WindowUse::kProof ? kSavingForProof : 1);
}

bool BudgetScheduler::CanAffordAim(const Account& process) const {
  const double cost = process.aimed_seconds * process.aimed_load / kPlannedShare;
  return process.aimed_seconds > 0 &&
         process.credit.seconds() >= std::min(cost, Rate() * kLongestSaving);
}

bool BudgetScheduler::IsProofDue(const Account& process) const {
  const double cost = WindowCost(process);
  if (process.peak.GrowthFrom(process.peak_at_window) <= 0 ||
      process.credit.seconds() < SavingForProof(process) || scanning_.is_overdrawn()) {
    return false;
  }
  if (cost <= Rate() * kCheapWindowSaving) {
    return process.aimed_seconds == 0 || process.proofs_since_aim < kProofsPerAim;
  }
  return process.window_use == WindowUse::kEverything || process.window_use == WindowUse::kProof;
}

void BudgetScheduler::OpenWindow() {
  Account* best = nullptr;
  for (auto& [pid, process] : processes_) {
    if (process.state.is_busy && process.phase == Phase::kUnprobed &&
        process.state.rule == ProbeRule::kBudgeted &&
        (CanAffordAim(process) || IsProofDue(process)) && std::ranges::count(starting_, pid) == 0 &&
        (best == nullptr || process.last_window < best->last_window)) {
      best = &process;
    }
  }
  if (best == nullptr) return;
  best->phase = Phase::kAttaching;
  ++periods_;
  if (CanAffordAim(*best)) {
    const double credit = std::min(best->credit.seconds(), Rate() * kLongestSaving);
    best->period = {.is_window = true,
                    .is_aimed = true,
                    .longest = best->aimed_seconds,
                    .recording_plan = kPlannedShare * credit};
    best->proofs_since_aim = 0;
    return actions_.push_back({BudgetAction::Kind::kOpenAimedWindow, best->pid, credit});
  }
  best->period = {.is_window = true, .recording_plan = RecordingCost(*best)};
  ++best->proofs_since_aim;
  const double overdraft =
      best->window_use == WindowUse::kProof ? 0 : kWindowOverdraft * WindowCost(*best);
  actions_.push_back(
      {BudgetAction::Kind::kOpenWindow, best->pid, best->credit.seconds() + overdraft});
}

void BudgetScheduler::CloseProvingWindow(double now) {
  if (window_ != nullptr && !window_->period.is_aimed) CloseWindow(now);
}

void BudgetScheduler::CloseWindow(double now) {
  Account& process = *std::exchange(window_, nullptr);
  Period& period = process.period;
  if (period.is_aimed) {
    if (now > period.began) process.aimed_load = period.cost / (now - period.began);
    process.aimed_seconds = 0;
    return Detach(process);
  }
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
