// A machine for the scheduler to rule. It carries out the actions as the probes would, in simulated
// time, and keeps its own account of what each process has paid.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "budget/scheduler.h"
#include "gtest/gtest.h"

namespace mlbpf::test {

struct SimulatedProcess {
  // This is how it behaves.
  double load = 0;     // Under probes, its traps take this share of its time.
  int64_t growth = 0;  // It gains this many bytes each second.
  int64_t size = 1 << 20;
  bool runs = true;
  size_t probes = 20;
  double scan_cost_per_byte = 2 / 1.5e9;
  double scan_cpu_seconds = 0;
  AttachResult attach;

  // This is what has been done to it.
  bool is_traced = false;
  bool is_counted = false;
  std::optional<double> limit;
  double counted_until = 0;
  double paid = 0;
  double traced_seconds = 0;
  std::vector<double> attaches;  // These two hold times.
  std::vector<double> windows;
  double recorded_seconds = 0;
  BudgetAction last_detach;
};

class Simulation {
 public:
  static constexpr double kStart = 10'000;

  explicit Simulation(BudgetSettings settings = {}) : scheduler(WithTraps(settings), kStart) {}

  SimulatedProcess& Add(pid_t pid, const SimulatedProcess& process = {},
                        ProbeRule rule = ProbeRule::kBudgeted) {
    scheduler.AddProcess(pid, rule, {process.size, process.size}, process.runs ? now : 0);
    return processes[pid] = process;
  }

  void Run(double seconds) {
    for (const double end = now + seconds; now < end;) Tick();
  }

  int CountTraced() const {
    return static_cast<int>(
        std::ranges::count_if(processes, [](const auto& one) { return one.second.is_traced; }));
  }

  void RunActions() {
    using Kind = BudgetAction::Kind;
    while (const std::optional<BudgetAction> action = scheduler.TakeAction()) {
      SimulatedProcess& process = processes.at(action->pid);
      if (action->kind <= Kind::kOpenAimedWindow) {
        Attach(*action, process);
      } else if (action->kind == Kind::kSetLimit) {
        EXPECT_TRUE(process.is_traced);
        process.limit = action->limit;
      } else if (action->kind == Kind::kScanWindow) {
        window_ = 0;
        process.recorded_seconds = now - process.windows.back();
        Pay(action->pid, process, static_cast<double>(process.size) * process.scan_cost_per_byte);
        scheduler.NoteScanEnded(action->pid, process.scan_cpu_seconds);
      } else if (action->kind == Kind::kDetach) {
        EXPECT_TRUE(process.is_counted);
        process.is_traced = false;
        if (window_ == action->pid) window_ = 0;
        process.last_detach = *action;
        scheduler.NoteDetached(action->pid);
      } else {
        EXPECT_FALSE(process.is_traced);
        process.is_counted = false;
      }
    }
  }

  BudgetScheduler scheduler;
  std::map<pid_t, SimulatedProcess> processes;
  BudgetScheduler::Resources resources;
  double now = kStart;

 private:
  static BudgetSettings WithTraps(BudgetSettings settings) {
    settings.trap_seconds = 1e-6;
    return settings;
  }

  void Tick() {
    now += 1;
    for (auto& [pid, process] : processes) {
      process.size += process.growth;
      if (process.runs) scheduler.NoteActivity(pid, {process.size, process.size}, now);
      if (process.is_traced) CountTraps(pid, process);
    }
    RunActions();
    scheduler.OnTick(now, resources);
    RunActions();
    while (window_ != 0) {
      now += 5 * scheduler.PollTimeout();
      CountTraps(window_, processes.at(window_));
      scheduler.Advance(now);
      RunActions();
    }
    for (bool has_more = true; has_more; RunActions()) has_more = scheduler.Advance(now);
  }

  void Attach(const BudgetAction& action, SimulatedProcess& process) {
    EXPECT_FALSE(process.is_counted);
    const bool is_window = action.kind != BudgetAction::Kind::kAttach;
    const bool works = process.attach.kind == AttachResult::Kind::kAttached;
    (is_window ? process.windows : process.attaches).push_back(now);
    process.is_counted = works;
    process.is_traced = works && !is_window;
    process.limit = action.limit;
    process.counted_until = now;
    if (works && is_window) window_ = action.pid;
    scheduler.NoteProbeCount(action.pid, process.probes);
    scheduler.NoteAttach(action.pid, process.attach, now);
  }

  void CountTraps(pid_t pid, SimulatedProcess& process) {
    const double elapsed = now - std::exchange(process.counted_until, now);
    if (process.is_traced) process.traced_seconds += elapsed;
    if (!Pay(pid, process, process.load * elapsed))
      scheduler.NoteProbesOff(pid, /*passed_limit=*/true, now);
  }

  // The kernel silences the probes at their limit. Then the result is false.
  bool Pay(pid_t pid, SimulatedProcess& process, double seconds) {
    const double paid = std::min(seconds, std::max(process.limit.value_or(seconds), 0.0));
    if (process.limit) *process.limit -= paid;
    process.paid += paid;
    scheduler.NoteTraps(pid, paid);
    return paid == seconds;
  }

  pid_t window_ = 0;
};

}  // namespace mlbpf::test
