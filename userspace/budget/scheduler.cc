#include "budget/scheduler.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace mlbpf {

BudgetScheduler::BudgetScheduler(const BudgetSettings& settings, double now)
    : settings_(settings),
      now_(now),
      machine_(Rate() * settings.processors * kBurstSeconds),
      scanning_(settings.share * settings.processors * kBurstSeconds),
      attaching_(kAttachingBurstTraps * settings.trap_seconds) {}

void BudgetScheduler::SetShares(double share, std::optional<int> max_probed) {
  settings_.share = share;
  settings_.max_probed = max_probed;
}

void BudgetScheduler::AddProcess(pid_t pid, ProbeRule rule, Footprint size, double last_ran) {
  processes_[pid] = {.pid = pid, .state = {rule}, .peak = size, .last_ran = last_ran};
}

void BudgetScheduler::SetRule(pid_t pid, ProbeRule rule) {
  Account& process = processes_.at(pid);
  if (rule == ProbeRule::kExcluded || process.period.is_window) Detach(process);
  process.state.rule = rule;
  process.state.is_busy = false;
  process.next_try = 0;
  if (!process.is_pinned()) return;
  if (process.phase == Phase::kTraced) {
    return actions_.push_back({BudgetAction::Kind::kSetLimit, pid});
  }
  StopCounting(process);
  Attach(process);
}

void BudgetScheduler::NoteEnded(pid_t pid) {
  Account& process = processes_.at(pid);
  Detach(process);
  StopCounting(process);
}

bool BudgetScheduler::NoteActivity(pid_t pid, Footprint size, double now) {
  Account& process = processes_.at(pid);
  process.last_ran = now;
  // One that has given back much may well be growing again below its old peak. A small mapping
  // that comes and goes, like the stack of posix_spawn's child, must not earn it window after
  // window.
  if (process.peak.GrowthFrom(size) >
      std::max<int64_t>(process.peak.anon_bytes / 10, kLeastGrowthBytes)) {
    process.peak = process.peak_at_window = size;
  }
  const int64_t growth = size.GrowthFrom(process.peak);
  if (growth <= 0) return false;
  process.recent_growth += static_cast<double>(growth);
  process.peak = {std::max(size.anon_bytes, process.peak.anon_bytes),
                  std::max(size.data_bytes, process.peak.data_bytes)};
  return true;
}

void BudgetScheduler::NoteTraps(pid_t pid, double seconds) {
  Period& period = processes_.at(pid).period;
  period.cost += seconds;
  period.has_new_traps |= seconds > 0;
  Charge(pid, seconds);
}

void BudgetScheduler::Charge(pid_t pid, double seconds) {
  Account& process = processes_.at(pid);
  process.state.cost += seconds;
  if (process.is_pinned()) return;
  process.credit.Spend(seconds);
  machine_.Spend(seconds);
  spent_ += seconds;
}

void BudgetScheduler::ChargeForFaults(pid_t pid, double seconds) {
  Account& process = processes_.at(pid);
  process.state.cost += seconds;
  process.fault_credit.Spend(seconds);
  if (!process.is_pinned()) spent_ += seconds;
}

void BudgetScheduler::NoteChildWork(pid_t pid, double seconds) {
  Account& parent = processes_.at(pid);
  Charge(pid, seconds);
  if (seconds <= kHarmlessChildSeconds || parent.is_pinned()) return;
  MakeBusy(parent);
  parent.state.slows_children = true;
}

// The next period of a process that is detached here starts with empty records.
void BudgetScheduler::NoteRecordedBlocks(pid_t pid, int64_t blocks) {
  Account& process = processes_.at(pid);
  process.period.blocks = process.is_pinned() ? 0 : blocks;
  int64_t sum = 0;
  for (const Account* each : traced_) sum += each->period.blocks;
  if (sum > kMostRecordedBlocks &&
      process.period.blocks > kMostRecordedBlocks / std::ssize(traced_)) {
    Detach(process);
  }
}

void BudgetScheduler::NoteAttach(pid_t pid, AttachResult result, double now) {
  Account& process = processes_.at(pid);
  Period& period = process.period;
  period.began = period.ended = process.last_probed = now;
  if (!period.is_window) attaching_.Spend(result.cpu_seconds);
  if (result.kind == AttachResult::Kind::kAttached && period.is_window) {
    process.phase = Phase::kRecording;
    period.recording_plan += period.cost;
    window_ = &process;
    return;
  }
  if (result.kind == AttachResult::Kind::kAttached) {
    process.phase = Phase::kTraced;
    process.state.is_busy = process.state.slows_children = false;
    traced_.push_back(&process);
    return;
  }
  process.phase = Phase::kDetaching;
  if (result.kind == AttachResult::Kind::kOutOfResources) StopCounting(process);
  if (period.is_window) {
    process.peak_at_window = process.peak;
    process.last_window = now_;
    process.aimed_seconds = 0;
  } else if (result.kind == AttachResult::Kind::kOutOfResources) {
    affordable_ = std::min(max_probed(), affordable_) - std::max(FreeSlots(), 0);
    next_raise_ = process.next_try = now_ + kShortagePause;
    starting_.clear();
  } else {
    Postpone(process);
  }
}

void BudgetScheduler::NoteDetached(pid_t pid) {
  Account& process = processes_.at(pid);
  Period& period = process.period;
  period.has_new_traps = false;
  if (period.recorded_seconds == 0) return;
  process.scan_cost_per_byte = (period.cost - period.recording_cost) /
                               static_cast<double>(std::max<int64_t>(process.peak.anon_bytes, 1));
}

void BudgetScheduler::NoteProbesOff(pid_t pid, bool passed_limit, double now) {
  Account& process = processes_.at(pid);
  if (&process == window_) return CloseWindow(now);
  if (process.phase != Phase::kTraced) return;
  if (passed_limit) return MakeBusy(process);
  Detach(process);
}

void BudgetScheduler::NoteUntraceable(pid_t pid) {
  Account& process = processes_.at(pid);
  Postpone(process);
  Detach(process);
}

void BudgetScheduler::OnTick(double now, Resources resources) {
  const double elapsed = now - std::exchange(now_, now);
  const int processors = settings_.processors;
  machine_.Earn(elapsed * Rate() * processors, Rate() * processors * kBurstSeconds);
  scanning_.Earn(elapsed * settings_.share * processors,
                 settings_.share * processors * kBurstSeconds);
  attaching_.Earn(elapsed * kAttachingShare, kAttachingBurstTraps * settings_.trap_seconds);
  FitToResources(resources);

  std::vector<Account*> waiting;
  for (auto& [pid, process] : processes_) {
    Earn(process, elapsed);
    const bool had_traps = std::exchange(process.period.has_new_traps, false);
    if (process.phase == Phase::kTraced && Limit(process).value_or(0) < 0) {
      MakeBusy(process);  // Its forks can overdraw it without a trap.
    } else if (process.phase == Phase::kTraced) {
      actions_.push_back({BudgetAction::Kind::kSetLimit, pid, Limit(process)});
    } else if (!had_traps || now_ - process.period.ended > kSlowestDetach) {
      StopCounting(process);
    }
    if (process.phase != Phase::kUnprobed || now_ < process.next_try) continue;
    if (process.is_pinned() || (process.state.rule == ProbeRule::kBudgeted &&
                                process.credit.seconds() >= Rate() && process.aimed_seconds == 0)) {
      waiting.push_back(&process);
    }
  }
  if (machine_.is_overdrawn()) DetachMostExpensive();
  FillSlots(std::move(waiting));
  if (window_ == nullptr && !machine_.is_overdrawn()) OpenWindow();
}

bool BudgetScheduler::Advance(double now) {
  // Every moment of a window costs its target, so no attach may delay its end.
  if (window_ != nullptr) {
    const Period& period = window_->period;
    if (period.cost >= period.recording_plan || now - period.began >= period.longest) {
      CloseWindow(now);
    }
    return false;
  }
  if (starting_.empty()) return false;
  const auto next = processes_.find(starting_.back());
  starting_.pop_back();
  if (next != processes_.end() && next->second.phase == Phase::kUnprobed &&
      next->second.state.rule != ProbeRule::kExcluded &&
      (next->second.is_pinned() || HasRoomForProbes())) {
    Attach(next->second);
  }
  return !starting_.empty();
}

double BudgetScheduler::PollTimeout() const {
  if (window_ != nullptr) return kRecordingPollSeconds;
  return windows_in_scan_ > 0 ? kScanPollSeconds : std::numeric_limits<double>::infinity();
}

std::optional<BudgetAction> BudgetScheduler::TakeAction() {
  if (actions_.empty()) return std::nullopt;
  const BudgetAction action = actions_.front();
  actions_.pop_front();
  return action;
}

bool BudgetScheduler::MayScan(pid_t pid, double last_began, double last_cpu_seconds,
                              double now) const {
  const double seconds = last_cpu_seconds - kFreeScanTraps * settings_.trap_seconds;
  return processes_.at(pid).is_pinned() || now >= last_began + seconds / settings_.share;
}

bool BudgetScheduler::IsProbed(pid_t pid) const {
  const auto process = processes_.find(pid);
  return process != processes_.end() && process->second.phase != Phase::kUnprobed &&
         process->second.phase != Phase::kDetaching;
}

double BudgetScheduler::SecondsPerTrap() const {
  return settings_.trap_seconds * (1 + std::max(periods_ - 1, 0) / kOthersThatDoubleATrap);
}

std::optional<double> BudgetScheduler::Limit(const Account& process) const {
  if (process.is_pinned()) return std::nullopt;
  return std::min(process.credit.seconds(), Rate() * kBurstSeconds);
}

void BudgetScheduler::Earn(Account& process, double elapsed) {
  process.recent_growth *= std::max(1 - elapsed / kGrowthFadeSeconds, 0.0);
  const double for_aim = process.window_use == WindowUse::kEverything ? 0 : Rate() * kLongestSaving;
  const double saving_for = process.state.is_busy ? std::max(SavingForProof(process), for_aim) : 0;
  // It has lived for a second without probes before it is first met.
  if (!std::exchange(process.has_earned, true)) elapsed = 1;
  process.credit.Earn(elapsed * Rate(), std::max(Rate() * kBurstSeconds, saving_for));
  const double fault_rate = settings_.share * kFaultShare;
  process.fault_credit.Earn(elapsed * fault_rate, kFaultBurstSeconds * fault_rate);
}

void BudgetScheduler::Attach(Account& process) {
  process.phase = Phase::kAttaching;
  process.period = {};
  ++periods_;
  actions_.push_back({BudgetAction::Kind::kAttach, process.pid, Limit(process)});
}

void BudgetScheduler::Detach(Account& process) {
  if (!IsProbed(process.pid)) return;
  std::erase(traced_, &process);
  if (window_ == &process) window_ = nullptr;
  windows_in_scan_ -= process.phase == Phase::kScanning;
  process.phase = Phase::kDetaching;
  Period& period = process.period;
  period.ended = now_;
  BudgetAction action = {BudgetAction::Kind::kDetach, process.pid};
  if (period.recorded_seconds > 0) {
    // Without probes the same calls would have taken only the time that the traps left over.
    action.recorded_seconds =
        std::max(period.recorded_seconds - period.recording_cost, period.recorded_seconds / 20);
    action.growth_per_second =
        static_cast<double>(process.peak.GrowthFrom(process.peak_at_window)) /
        (period.began - process.last_window);
  }
  actions_.push_back(action);
}

void BudgetScheduler::StopCounting(Account& process) {
  if (process.phase != Phase::kDetaching) return;
  process.phase = Phase::kUnprobed;
  --periods_;
  actions_.push_back({BudgetAction::Kind::kStopCounting, process.pid});
}

void BudgetScheduler::MakeBusy(Account& process) {
  // One that has been quiet for longer than its last pause starts afresh.
  if (now_ - process.period.began > process.pause) process.pause = 0;
  Postpone(process);
  Detach(process);
  process.state.is_busy = true;
  process.peak_at_window = process.peak;
  process.last_window = now_;
}

void BudgetScheduler::Postpone(Account& process) {
  process.pause = std::clamp(2 * process.pause, kFirstPause, kLongestPause);
  process.next_try = now_ + process.pause;
}

// It spares those that cost no more than their part of the machine's budget.
void BudgetScheduler::DetachMostExpensive() {
  const auto rate = [&](const Account* process) {
    return process->is_pinned() ? 0 : process->period.cost / (now_ - process->period.began + 1);
  };
  const auto worst = std::ranges::max_element(traced_, {}, rate);
  if (worst != traced_.end() &&
      rate(*worst) > Rate() * settings_.processors / static_cast<double>(traced_.size())) {
    MakeBusy(**worst);
  }
}

}  // namespace mlbpf
