#include "collector/budgeted_monitor.h"

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "analysis/outcome.h"
#include "arch/processor.h"
#include "base/clock.h"
#include "base/status.h"
#include "bpf/abi.h"
#include "budget/action.h"
#include "budget/scheduler.h"
#include "collector/budgeted_walks.h"
#include "collector/chosen_processes.h"
#include "collector/collector.h"
#include "collector/context.h"
#include "collector/ended_processes.h"
#include "collector/fork_cleaner.h"
#include "collector/monitor_policy.h"
#include "collector/monitored_process.h"
#include "collector/pending_processes.h"
#include "collector/probe_periods.h"
#include "collector/process_describer.h"
#include "collector/process_state.h"
#include "collector/unprobed_process.h"
#include "model/footprint.h"
#include "model/monitor_status.h"
#include "model/site.h"
#include "model/snapshot.h"
#include "probes/events.h"
#include "probes/links.h"
#include "probes/probe_engine.h"
#include "probes/process_events.h"
#include "probes/shortages.h"
#include "probes/trap_cost.h"
#include "proc/activity.h"
#include "proc/identity.h"
#include "proc/low_memory.h"
#include "proc/process_dir.h"
#include "proc/selection.h"
#include "proc/stat_file.h"

namespace mlbpf {
namespace {

constexpr EndedProcesses::Limits kEndedKept = {.with_findings = 200, .without_findings = 32};
// A process that has long been asleep is looked at only at every so many ticks.
constexpr int kTicksBetweenIdleLooks = 8;
constexpr double kIdleSeconds = 10;
constexpr double kSecondsAfterUnseenExec = 2;

BudgetSettings SettingsOf(const MonitorPolicy& policy, const ProbeEngine& engine,
                          const TrapCost& cost) {
  return {.share = policy.budget,
          .max_probed = policy.max_probed,
          .processors = std::max<int>(std::thread::hardware_concurrency(), 1),
          .trap_seconds = cost.seconds,
          .uses_perf_uprobes = engine.options().link_method == LinkMethod::kPerf,
          .is_mips = kOnMips};
}

class BudgetedMonitor final : public SystemMonitor, public ProcessDescriber {
 public:
  BudgetedMonitor(Collector& collector, MonitorPolicy policy, RemovedProcesses removed,
                  std::unique_ptr<ProcessEvents> process_events, TrapCost cost,
                  std::optional<Selection> selection)
      : collector_(collector),
        context_(collector.context()),
        process_events_(std::move(process_events)),
        policy_(std::move(policy)),
        removed_(std::move(removed)),
        scheduler_(SettingsOf(policy_, context_.engine, cost), MonotonicSeconds()),
        periods_(collector, *process_events_, scheduler_, processes_, cost) {
    collector.ReadFilesInBackground();
    collector.SetDescriber(*this);
    context_.trackers_read_stats = false;
    if (selection) chosen_.emplace(*std::move(selection));
    process_events_->AnnounceAll(policy_.pin.IsOpen() ||
                                 (chosen_ && chosen_->selection().IsOpen()));
    Discover(/*min_age=*/0);
    Schedule();
  }

  absl::Status CheckHasMatched() const {
    return !chosen_ || chosen_->has_matched() ? absl::OkStatus()
                                              : chosen_->selection().CheckMayBeEmpty();
  }

  bool Advance() override {
    HandleChanges();
    forks_.Advance();
    periods_.ReportProgress();
    const bool has_more = scheduler_.Advance(MonotonicSeconds());
    periods_.RunActions();
    walks_.Advance();
    return has_more;
  }

  void OnTick() override {
    Advance();
    Discover(absl::ToDoubleSeconds(policy_.min_age));
    ReadActivity();
    walks_.OnTick();
    Schedule();
    if (chosen_) chosen_->ForgetEnded();
  }

  bool Done() const override { return chosen_ && chosen_->AreDone() && processes_.empty(); }

  bool WantsSnapshot() override {
    return std::exchange(urgent_, false) || periods_.TakeNewLoss() || walks_.TakeNews();
  }

  absl::Duration PollTimeout() const override {
    return std::min(absl::Seconds(scheduler_.PollTimeout()), forks_.PollTimeout());
  }

  void SetPolicy(MonitorPolicy policy) override {
    policy_ = std::move(policy);
    scheduler_.SetShares(policy_.budget, policy_.max_probed);
    walks_.SetShare(policy_.budget);
    process_events_->AnnounceAll(policy_.pin.IsOpen());
    for (const auto& [pid, monitored] : processes_) ApplyRules(pid);
  }

  absl::Status Add(pid_t pid) override { return SetManualRule(pid, ProbeRule::kPinned); }
  absl::Status Remove(pid_t pid) override { return SetManualRule(pid, ProbeRule::kExcluded); }

  MonitorStatus Status() const override {
    const TrapCost& cost = periods_.cost();
    MonitorStatus status = {.budget = policy_.budget,
                            .trap_seconds = cost.seconds,
                            .stepped_trap_seconds = cost.seconds * (1 + cost.stepped_weight),
                            .share_used = scheduler_.spent() / (MonotonicSeconds() - started_) /
                                          scheduler_.settings().processors,
                            .walk_seconds = walks_.schedule().seconds(),
                            .first_walk_seconds = walks_.schedule().first_seconds(),
                            .max_probed = scheduler_.max_probed(),
                            .shortages = context_.engine.shortages().Current()};
    for (const auto& [pid, monitored] : processes_) {
      const bool has_probes = periods_.IsTraced(pid) && periods_.ProbesOf(pid)->HasProbes();
      ++(has_probes                                      ? status.traced
         : IsSampled(monitored, scheduler_.StateOf(pid)) ? status.sampled
                                                         : status.counters);
    }
    return status;
  }

  void Recall(Snapshot& earlier) override {
    KeepRunningPrograms(processes_, earlier);
    for (const Process& process : earlier.processes) walks_.Recall(process);
  }

  // Whoever chose the processes is waiting for an answer about them.
  std::vector<Process> ListFinal(bool with_blocks) override {
    is_ending_ = chosen_.has_value();
    if (is_ending_) {
      scheduler_.CloseProvingWindow(MonotonicSeconds());
      periods_.RunActions();
      walks_.WalkAll();
    }
    return List(with_blocks);
  }

  std::vector<Process> List(bool with_blocks) override {
    ++snapshots_;
    // Every moment of a window costs its target.
    periods_.ReportCosts();
    scheduler_.CloseProvingWindow(MonotonicSeconds());
    periods_.RunActions();
    for (auto& [pid, monitored] : processes_) {
      if (StartRefreshing(monitored, context_.workers, snapshots_)) ApplyRules(pid);
    }
    periods_.StartScans(with_blocks);
    context_.stacks.StartNaming();
    periods_.AwaitScans();
    // This snapshot shows these.
    periods_.TakeNewLoss();
    walks_.TakeNews();

    std::vector<Process> list;
    for (auto& [order, ended] : ended_.List()) list.push_back(std::move(ended));
    list.reserve(list.size() + processes_.size());
    for (auto& [pid, monitored] : processes_) {
      monitored.stats.Update(monitored.known.os, context_.timeouts.snapshot,
                             context_.options.waiter);
      const BudgetState budget = scheduler_.StateOf(pid);
      list.push_back(periods_.IsTraced(pid) ? periods_.Describe(pid, with_blocks)
                                            : DescribeUnprobed(monitored, budget, scheduler_));
      Complete(monitored, budget, list.back());
      walks_.AddTo(list.back(), is_ending_);
      if (!IsSampled(monitored, budget)) monitored.past.reset();
    }
    return list;
  }

 private:
  void Schedule() {
    periods_.ReportCosts();
    Shortages& shortages = context_.engine.shortages();
    const bool is_short = shortages.Note(CheckSpareDescriptors());
    scheduler_.OnTick(MonotonicSeconds(), {is_short, !shortages.Current().empty()});
    periods_.RunActions();
  }

  void Discover(double min_age) {
    ++tick_;
    pending_.Discover(min_age, processes_, [this](pid_t pid) { return Adopt(pid); });
  }

  // The kernel is told first, so that no exec between here and the reading of /proc goes unseen.
  bool Adopt(pid_t pid) {
    const ProcessDir thread(OldestLiveThread(pid));
    if (thread.id() == 0 || IsOwnProcess(pid)) return false;
    const ChosenBy chosen_by = chosen_ ? chosen_->Choose(pid) : ChosenBy::kNobody;
    if (chosen_ && chosen_by == ChosenBy::kNobody) return false;
    const absl::StatusOr<uint64_t> serial = process_events_->Follow(pid, abi::kNoSlot, 0, false);
    MonitoredProcess monitored = {
        .known = {.key = {pid}}, .serial = serial.value_or(0), .chosen_by = chosen_by};
    monitored.cpu_ns = monitored.stats_cpu_ns = ReadCpuTime(pid).value_or(0);
    if (!serial.ok() || !ReadIdentity(thread, monitored.known)) {
      process_events_->Unfollow(pid, monitored.serial);
      return false;
    }
    monitored.known.key = collector_.processes().NewKey(pid);
    monitored.known.overhead.since_ns = MonotonicNanos();
    const Footprint size = ReadFootprint(thread).value_or(Footprint());
    monitored.known.os.rss_bytes = monitored.known.os.anon_bytes = size.anon_bytes;
    monitored.stats.Start(context_.workers, thread.id());
    monitored.is_shell = !policy_.include.IsOpen() && IsShell(thread);
    monitored.has_manual_rule = removed_.Contains(pid);
    // An old process may have execed a moment before it was first seen.
    monitored.program_start = MonotonicSeconds() - context_.engine.executables().delay_seconds() +
                              kSecondsAfterUnseenExec;
    // One that was there before the service may have slept for months.
    if (tick_ > 1) {
      monitored.last_ran = MonotonicSeconds();
      monitored.program_start = pending_.FirstSeen(pid).value_or(monitored.program_start);
    }
    scheduler_.AddProcess(
        pid, monitored.has_manual_rule ? ProbeRule::kExcluded : policy_.RuleFor(thread), size,
        monitored.last_ran);
    walks_.Add(pid, size,
               tick_ > 1
                   ? monitored.program_start
                   : MonotonicSeconds() - ReadStatFile(thread).value_or(StatFile()).AgeSeconds());
    processes_[pid] = std::move(monitored);
    return true;
  }

  void ReadActivity() {
    const double now = MonotonicSeconds();
    std::vector<pid_t> growing;
    std::vector<pid_t> gone;
    for (auto& [pid, monitored] : processes_) {
      const bool idle =
          now - monitored.last_ran > kIdleSeconds && now - started_ > kIdleSeconds / 2;
      if (idle && (tick_ + pid) % kTicksBetweenIdleLooks != 0) continue;
      const std::optional<uint64_t> cpu_ns = ReadCpuTime(pid);
      // Its exit event may have been dropped.
      if (!cpu_ns || *cpu_ns < monitored.cpu_ns) gone.push_back(pid);
      const std::optional<Footprint> size =
          cpu_ns ? ReadSizeIfItRan(monitored, *cpu_ns, now) : std::nullopt;
      if (!size) continue;
      walks_.NoteActivity(pid, *size, now);
      if (scheduler_.NoteActivity(pid, *size, now)) growing.push_back(pid);
    }
    if (!gone.empty()) {
      collector_.events().Dispatch();
      HandleChanges();
    }
    for (const pid_t pid : gone) Retire(pid, {ProcessState::Kind::kGone});
    urgent_ |= low_memory_.ShouldSnapshot(growing);
  }

  void HandleChanges() {
    for (const ProcessChange& change : collector_.events().TakeChanges()) Handle(change);
  }

  void Handle(const ProcessChange& change) {
    using Kind = ProcessChange::Kind;
    const pid_t pid = change.pid;
    forks_.Note(change);
    if (change.kind == Kind::kFork || change.kind == Kind::kVfork) {
      if (change.serial != 0) pending_.Add(pid);
      return;
    }
    if (change.kind == Kind::kAnchorExit) return;
    const bool is_monitored =
        processes_.contains(pid) && processes_.at(pid).serial == change.serial;
    urgent_ |= change.out_of_memory && (is_monitored || !chosen_);
    if (change.kind != Kind::kExit) return HandleExec(pid, is_monitored);
    pending_.Remove(pid);
    if (is_monitored) {
      Retire(pid, {.kind = ProcessState::Kind::kGone, .out_of_memory = change.out_of_memory});
    } else if (change.out_of_memory && !chosen_) {
      ended_.Keep(retired_++,
                  {.key = collector_.processes().NewKey(pid),
                   .command = change.name,
                   .ended = true,
                   .out_of_memory = true,
                   .coverage = Coverage::kCounters,
                   .coverage_reason = "it was killed before it was old enough to be monitored"});
    }
  }

  void HandleExec(pid_t pid, bool is_monitored) {
    pending_.Add(pid);
    const bool has_manual_rule = is_monitored && processes_.at(pid).has_manual_rule;
    const ProbeRule rule = has_manual_rule ? scheduler_.StateOf(pid).rule : ProbeRule::kBudgeted;
    if (is_monitored) Retire(pid, {ProcessState::Kind::kReplaced});
    if (has_manual_rule) {
      SetManualRule(pid, rule).IgnoreError();
    } else if (!processes_.contains(pid) && policy_.pin.Matches(ProcessDir(pid)) && Adopt(pid)) {
      SetRule(pid, scheduler_.StateOf(pid).rule);
    }
  }

  void Retire(pid_t pid, const ProcessState& state) {
    const auto entry = processes_.find(pid);
    if (entry == processes_.end()) return;
    MonitoredProcess& monitored = entry->second;
    const bool was_traced = periods_.IsTraced(pid);
    scheduler_.NoteEnded(pid);
    periods_.RunActions(state);
    BudgetState budget = scheduler_.StateOf(pid);
    // What its last period saw is the only evidence of why it was killed.
    budget.is_busy |= state.out_of_memory;
    Process process =
        was_traced ? *monitored.past : DescribeUnprobed(monitored, budget, scheduler_);
    // Its last period ran to its end, so what that left is no estimate.
    for (Site& site : process.sites) site.estimated &= !was_traced;
    monitored.stats.Update(monitored.known.os);
    Complete(monitored, budget, process);
    const bool had_sites = !process.sites.empty();
    walks_.AddTo(process, /*is_last=*/state.out_of_memory || chosen_);
    if (state.kind == ProcessState::Kind::kReplaced) process.chosen_by = ChosenBy::kNobody;
    process.ended = true;
    process.out_of_memory = state.out_of_memory;
    if (OutcomeOf(process).needs_attention() || had_sites || chosen_)
      ended_.Keep(retired_++, std::move(process));
    process_events_->Unfollow(pid, monitored.serial);
    walks_.Remove(pid);
    scheduler_.RemoveProcess(pid);
    processes_.erase(entry);
  }

  static void Complete(const MonitoredProcess& monitored, const BudgetState& budget,
                       Process& process) {
    AddKnown(monitored, budget.cost, process);
    if (budget.rule == ProbeRule::kPinned) process.chosen_by = ChosenBy::kUser;
  }

  // A process that is pinned gets its probes at once.
  void SetRule(pid_t pid, ProbeRule rule) {
    scheduler_.SetRule(pid, rule);
    periods_.RunActions();
  }

  void ApplyRules(pid_t pid) {
    if (processes_.at(pid).has_manual_rule) return;
    const ProbeRule rule = policy_.RuleFor(ProcessDir(pid));
    if (rule != scheduler_.StateOf(pid).rule) SetRule(pid, rule);
  }

  absl::Status SetManualRule(pid_t pid, ProbeRule rule) {
    RETURN_IF_ERROR(CheckAttachable(pid));
    if (!processes_.contains(pid) && !Adopt(pid)) {
      return absl::NotFoundError(absl::StrCat("pid ", pid, " cannot be monitored"));
    }
    MonitoredProcess& monitored = processes_.at(pid);
    monitored.has_manual_rule = true;
    SetRule(pid, rule);
    RETURN_IF_ERROR(removed_.Set(pid, rule == ProbeRule::kExcluded));
    if (rule != ProbeRule::kPinned || monitored.untraceable.ok()) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrCat("pid ", pid, ": ", monitored.untraceable.message()));
  }

  Collector& collector_;
  CollectorContext& context_;
  const std::unique_ptr<ProcessEvents> process_events_;
  MonitorPolicy policy_;
  RemovedProcesses removed_;
  MonitoredProcesses processes_;
  BudgetScheduler scheduler_;
  ProbePeriods periods_;
  BudgetedWalks walks_{collector_, scheduler_, periods_, processes_};
  std::optional<ChosenProcesses> chosen_;  // Without it, all processes are covered.
  ForkCleaner forks_{scheduler_, periods_};
  PendingProcesses pending_;
  EndedProcesses ended_{context_, kEndedKept};
  LowMemoryAlarm low_memory_;
  const double started_ = MonotonicSeconds();
  uint64_t retired_ = 0;
  int tick_ = 0;
  int snapshots_ = 0;
  bool urgent_ = false;
  bool is_ending_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<SystemMonitor>> StartBudgetedMonitor(
    Collector& collector, MonitorPolicy policy, RemovedProcesses removed,
    std::optional<Selection> selection) {
  ProbeEngine& engine = collector.context().engine;
  ASSIGN_OR_RETURN(const TrapCost cost, MeasureTrapCost(engine));
  ASSIGN_OR_RETURN(std::unique_ptr<ProcessEvents> process_events,
                   ProcessEvents::Start(engine.maps(), ProcessEvents::Scope::kMachine));
  auto monitor =
      std::make_unique<BudgetedMonitor>(collector, std::move(policy), std::move(removed),
                                        std::move(process_events), cost, std::move(selection));
  RETURN_IF_ERROR(monitor->CheckHasMatched());
  return monitor;
}

}  // namespace mlbpf
