#include "session/budgeted_watch.h"

#include <sys/sysinfo.h>

#include <deque>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "analysis/carry.h"
#include "analysis/outcome.h"
#include "base/clock.h"
#include "base/units.h"
#include "session/follower.h"
#include "session/fork_guard.h"
#include "session/low_memory.h"
#include "session/rationer.h"

namespace mlbpf {
namespace {

constexpr int kEndedKeptWithFindings = 200;
constexpr int kEndedKeptWithSites = 32;
// A process that has long been asleep has its pulse taken at every so many ticks.
constexpr int kTicksBetweenIdlePulses = 8;
constexpr double kIdleSeconds = 10;
constexpr double kSecondsAfterUnseenExec = 2;
// The kernel swaps and shares the pages of a sleeping process, so its figures do change slowly.
constexpr int kSnapshotsBetweenIdleFigures = 30;

class BudgetedWatch : public Watch {
 public:
  BudgetedWatch(Session& session, Policy policy, RemovedProcesses removed,
                std::unique_ptr<Lifecycle> lifecycle, TrapCost cost)
      : session_(session),
        lifecycle_(std::move(lifecycle)),
        policy_(std::move(policy)),
        removed_(std::move(removed)),
        stints_(session, *lifecycle_, cost),
        rationer_(stints_, subjects_, policy_, link_method()),
        forks_(stints_, rationer_, subjects_, link_method()) {
    session.ReadFilesInBackground();
    session.ListProcessesWith([this](bool with_blocks) { return List(with_blocks); });
    lifecycle_->AnnounceAll(policy_.pin.IsOpen());
    Discover(/*min_age=*/0);
    rationer_.Tend();
  }

  bool Advance() override {
    for (const ProcessChange& change : session_.TakeChanges()) Handle(change);
    forks_.Advance();
    return rationer_.Advance();
  }

  void Tend() override {
    Advance();
    Discover(absl::ToDoubleSeconds(policy_.min_age));
    TakePulses();
    rationer_.Tend();
  }

  bool WantsSnapshot() override { return std::exchange(urgent_, false) || stints_.TakeNews(); }
  absl::Duration Patience() const override {
    return std::min(rationer_.Patience(), forks_.Patience());
  }

  void SetPolicy(Policy policy) override {
    policy_ = std::move(policy);
    lifecycle_->AnnounceAll(policy_.pin.IsOpen());
    for (auto& [pid, subject] : subjects_) ApplyRules(subject);
  }
  absl::Status Add(pid_t pid) override { return TreatByHand(pid, Treatment::kPinned); }
  absl::Status Remove(pid_t pid) override { return TreatByHand(pid, Treatment::kExcluded); }

  WatchStatus Status() const override {
    const TrapCost& cost = stints_.cost();
    WatchStatus status = {
        .budget = policy_.budget,
        .trap_seconds = cost.seconds,
        .stepped_trap_seconds = cost.seconds * (1 + cost.stepped_weight),
        .share_used = stints_.spent() / (MonotonicSeconds() - started_) / get_nprocs(),
        .max_probed = rationer_.max_probed(),
        .shortages = session_.instruments().tracer.shortages().Current()};
    for (const auto& [pid, subject] : subjects_) {
      const bool has_probes = IsTraced(subject) && subject.stint->process->HasProbes();
      ++(has_probes ? status.traced : IsSampled(subject) ? status.sampled : status.counters);
    }
    return status;
  }

 private:
  // A process that is no subject: too young, a kernel thread, or one of mlbpf's own.
  struct Stranger {
    double first_seen = 0;
    bool ignored = false;
  };

  LinkMethod link_method() const { return *session_.instruments().tracer.options().link_method; }

  static bool IsTraced(const Subject& subject) {
    return subject.IsProbed() && !subject.stint->is_window;
  }
  static bool IsSampled(const Subject& subject) {
    return subject.past && (subject.busy || HasLossesOrErrors(*subject.past));
  }

  // Looking once a second costs less than hearing of every fork, and never meets most short
  // processes.
  void Discover(double min_age) {
    ++tick_;
    const double now = MonotonicSeconds();
    for (const pid_t pid : newcomers_.Next()) {
      if (!subjects_.contains(pid)) strangers_.try_emplace(pid, Stranger{now});
    }
    absl::erase_if(strangers_, [&](const auto& entry) {
      return subjects_.contains(entry.first) || !ReadCpuTime(entry.first);
    });
    for (auto& [pid, stranger] : strangers_) {
      if (stranger.ignored || now - stranger.first_seen < min_age) continue;
      // Without descriptors, /proc shows nothing of any process.
      stranger.ignored = !Adopt(pid) && CheckSpareDescriptors().ok();
    }
  }

  // The kernel is told first, so that no exec between here and the reading of /proc goes unseen.
  Subject* Adopt(pid_t pid) {
    const pid_t thread = OldestLiveThread(pid);
    if (thread == 0 || IsMlbpfs(pid)) return nullptr;
    const absl::StatusOr<uint64_t> serial = lifecycle_->Follow(pid, abi::kNoSlot, 0, false);
    Subject subject = {.known = {.key = {pid}}, .serial = serial.value_or(0)};
    subject.cpu_ns = subject.figures_cpu_ns = ReadCpuTime(pid).value_or(0);
    if (!serial.ok() || !ReadIdentity(ProcessDir(thread), subject.known)) {
      lifecycle_->Unfollow(pid, subject.serial);
      return nullptr;
    }
    subject.known.key = session_.NewKey(pid);
    subject.known.overhead.since_ns = MonotonicNanos();
    subject.peak = ReadFootprint(ProcessDir(thread)).value_or(Footprint());
    subject.known.os.rss_bytes = subject.known.os.anon_bytes = subject.peak.anon_bytes;
    subject.figures.Start(session_.instruments().workers, thread);
    subject.is_shell = !policy_.include.IsOpen() && IsShell(ProcessDir(thread));
    subject.treated_by_hand = removed_.Contains(pid);
    subject.treatment =
        subject.treated_by_hand ? Treatment::kExcluded : policy_.TreatmentOf(ProcessDir(thread));
    // One that was there before the service may have slept for months.
    if (tick_ > 1) subject.last_ran = MonotonicSeconds();
    // An old process may have execed a moment before it was first seen.
    const double delay = session_.instruments().tracer.executables().delay_seconds();
    subject.program_start = tick_ > 1 && strangers_.contains(pid)
                                ? strangers_[pid].first_seen
                                : MonotonicSeconds() - delay + kSecondsAfterUnseenExec;
    return &(subjects_[pid] = std::move(subject));
  }

  void TakePulses() {
    const double now = MonotonicSeconds();
    std::vector<pid_t> growing;
    std::vector<pid_t> gone;
    for (auto& [pid, subject] : subjects_) {
      const bool idle = now - subject.last_ran > kIdleSeconds && now - started_ > kIdleSeconds / 2;
      if (idle && (tick_ + pid) % kTicksBetweenIdlePulses != 0) continue;
      const std::optional<uint64_t> cpu_ns = ReadCpuTime(pid);
      // The news of its end may have been dropped.
      if (!cpu_ns || *cpu_ns < subject.cpu_ns) gone.push_back(pid);
      if (!cpu_ns || *cpu_ns == std::exchange(subject.cpu_ns, *cpu_ns)) continue;
      subject.last_ran = now;
      Footprint size = ReadFootprint(ProcessDir(pid)).value_or(Footprint());
      if (size.data_bytes == 0)
        size = ReadFootprint(ProcessDir(OldestLiveThread(pid))).value_or(size);
      // One that has given back much may well be growing again below its old peak.
      if (subject.peak.GrowthFrom(size) > subject.peak.anon_bytes / 10) {
        subject.peak = subject.peak_at_window = size;
      }
      if (size.GrowthFrom(subject.peak) <= 0) continue;
      subject.recent_growth += size.GrowthFrom(subject.peak);
      subject.peak = {std::max(size.anon_bytes, subject.peak.anon_bytes),
                      std::max(size.data_bytes, subject.peak.data_bytes)};
      growing.push_back(pid);
    }
    if (!gone.empty()) {
      session_.HandleEvents();
      for (const ProcessChange& change : session_.TakeChanges()) Handle(change);
    }
    for (const pid_t pid : gone) Retire(pid, {Moment::State::kGone});
    urgent_ |= low_memory_.Rings(growing);
  }

  void Handle(const ProcessChange& change) {
    using Kind = ProcessChange::Kind;
    const pid_t pid = change.pid;
    forks_.Note(change);
    if (change.kind == Kind::kFork || change.kind == Kind::kVfork) {
      if (change.serial != 0) strangers_[pid] = {MonotonicSeconds()};
      return;
    }
    if (change.kind == Kind::kAnchorExit) return;
    const auto subject = subjects_.find(pid);
    const bool is_subject = subject != subjects_.end() && subject->second.serial == change.serial;
    strangers_.erase(pid);
    urgent_ |= change.out_of_memory;
    if (change.kind != Kind::kExit) {
      strangers_[pid] = {MonotonicSeconds()};
      const std::optional<Treatment> by_hand = is_subject && subject->second.treated_by_hand
                                                   ? std::optional(subject->second.treatment)
                                                   : std::nullopt;
      if (is_subject) Retire(pid, {Moment::State::kReplaced});
      if (by_hand) {
        TreatByHand(pid, *by_hand).IgnoreError();
      } else if (!subjects_.contains(pid) && policy_.pin.Matches(ProcessDir(pid))) {
        Subject* pinned = Adopt(pid);
        if (pinned != nullptr && pinned->treatment == Treatment::kPinned) rationer_.Begin(*pinned);
      }
    } else if (is_subject) {
      Retire(pid, {.state = Moment::State::kGone, .out_of_memory = change.out_of_memory});
    } else if (change.out_of_memory) {
      Keep({.key = session_.NewKey(pid),
            .command = change.name,
            .ended = true,
            .out_of_memory = true,
            .coverage = Coverage::kCounters,
            .coverage_reason = "it was killed before it was old enough to be watched"});
    }
  }

  void Retire(pid_t pid, const Moment& moment) {
    const auto entry = subjects_.find(pid);
    if (entry == subjects_.end()) return;
    Subject& subject = entry->second;
    const bool was_traced = IsTraced(subject);
    rationer_.Stop(subject, moment);
    if (subject.stint) stints_.Release(subject);
    subject.busy |= moment.out_of_memory;
    Process process = was_traced ? *subject.past : Unprobed(subject);
    // Its last stint ran to its end, so what that left is no estimate.
    for (Site& site : process.sites) site.estimated &= !was_traced;
    subject.figures.Update(subject.known.os);
    AddKnown(subject, process);
    if (moment.state == Moment::State::kReplaced) process.chosen_by = ChosenBy::kNobody;
    process.ended = true;
    process.out_of_memory = moment.out_of_memory;
    if (OutcomeOf(process).needs_attention() || !process.sites.empty()) Keep(std::move(process));
    lifecycle_->Unfollow(pid, subject.serial);
    subjects_.erase(entry);
  }

  static void AddKnown(const Subject& subject, Process& process) {
    process.os = subject.known.os;
    process.overhead = subject.known.overhead;
    process.start_ns = subject.known.start_ns;
    process.chosen_by =
        subject.treatment == Treatment::kPinned ? ChosenBy::kUser : ChosenBy::kNobody;
  }

  void Keep(Process ended) {
    const auto has_findings = [](const Process& one) { return OutcomeOf(one).has_findings(); };
    session_.ApplySuppressions(ended);
    const bool troubled = has_findings(ended);
    ended_.push_back(std::move(ended));
    if (std::ranges::count(ended_, troubled, has_findings) >
        (troubled ? kEndedKeptWithFindings : kEndedKeptWithSites)) {
      ended_.erase(std::ranges::find(ended_, troubled, has_findings));
    }
  }

  void Treat(Subject& subject, Treatment treatment) {
    if (treatment == Treatment::kExcluded || (subject.stint && subject.stint->is_window)) {
      rationer_.Stop(subject);
    }
    subject.treatment = treatment;
    subject.busy = false;
    subject.next_try = 0;
    if (treatment != Treatment::kPinned) return;
    if (subject.IsProbed()) return stints_.Allow(subject, std::nullopt);
    if (subject.stint) stints_.Release(subject);
    rationer_.Begin(subject);
  }

  void ApplyRules(Subject& subject) {
    if (subject.treated_by_hand) return;
    const Treatment treatment = policy_.TreatmentOf(ProcessDir(subject.pid()));
    if (treatment != subject.treatment) Treat(subject, treatment);
  }

  absl::Status TreatByHand(pid_t pid, Treatment treatment) {
    RETURN_IF_ERROR(CheckAttachable(pid));
    const auto known = subjects_.find(pid);
    Subject* subject = known != subjects_.end() ? &known->second : Adopt(pid);
    if (subject == nullptr)
      return absl::NotFoundError(absl::StrCat("pid ", pid, " cannot be watched"));
    subject->treated_by_hand = true;
    Treat(*subject, treatment);
    RETURN_IF_ERROR(removed_.Set(pid, treatment == Treatment::kExcluded));
    if (treatment != Treatment::kPinned || subject->untraceable.ok()) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrCat("pid ", pid, ": ", subject->untraceable.message()));
  }

  std::string WhyNotTraced(const Subject& subject) const {
    if (subject.treatment == Treatment::kExcluded) {
      if (subject.treated_by_hand) return "removed with mlbpf ctl";
      return subject.is_shell ? "a shell gets probes only if a rule includes or pins it"
                              : "excluded by a rule";
    }
    if (!subject.untraceable.ok()) return std::string(subject.untraceable.message());
    if (subject.busy) {
      return absl::StrCat(subject.slows_children
                              ? "its probes would slow the children that it forks; "
                              : "too busy to trace all the time; ",
                          FormatCount(subject.known.overhead.windows, "window"), " so far");
    }
    if (rationer_.IsShort()) return "waiting for its turn: mlbpf is short of resources";
    if (rationer_.FreePlaces() > 0) {
      return "waiting for its turn: probes go on as the budget allows";
    }
    return absl::StrCat("waiting for its turn: --max-probed is ", rationer_.max_probed());
  }

  Process Unprobed(const Subject& subject) const {
    Process process = IsSampled(subject) ? *subject.past : subject.known;
    process.command = subject.known.command;
    process.exe = subject.known.exe;
    process.coverage = IsSampled(subject) ? Coverage::kSampled : Coverage::kCounters;
    process.coverage_reason = WhyNotTraced(subject);
    process.trace_failed = subject.treatment != Treatment::kExcluded && !subject.untraceable.ok();
    return process;
  }

  void StartRefreshing(Subject& subject) {
    const pid_t pid = subject.pid();
    const uint64_t cpu_ns = ReadCpuTime(pid).value_or(0);
    if (cpu_ns == std::exchange(subject.figures_cpu_ns, cpu_ns) &&
        (snapshots_ + pid) % kSnapshotsBetweenIdleFigures != 0) {
      return;
    }
    const pid_t thread = OldestLiveThread(pid);
    ReadIdentity(ProcessDir(thread), subject.known);
    subject.figures.Update(subject.known.os);
    subject.figures.Start(session_.instruments().workers, thread);
    ApplyRules(subject);
  }

  std::vector<Process> List(bool with_blocks) {
    ++snapshots_;
    // Every moment of a window costs its target.
    rationer_.CloseWindow();
    for (auto& [pid, subject] : subjects_) StartRefreshing(subject);
    rationer_.StartScans(with_blocks);
    session_.instruments().stacks.StartNaming();
    rationer_.AwaitScans();
    stints_.TakeNews();
    // Names and rules may have come since they ended.
    for (Process& ended : ended_) session_.ApplySuppressions(ended);
    std::vector<Process> processes(ended_.begin(), ended_.end());
    processes.reserve(ended_.size() + subjects_.size());
    for (auto& [pid, subject] : subjects_) {
      subject.figures.Update(subject.known.os, session_.instruments().timeouts.snapshot,
                             session_.instruments().options.waiter);
      if (subject.stint) stints_.Account(subject);
      processes.push_back(IsTraced(subject) ? rationer_.Describe(subject, with_blocks)
                                            : Unprobed(subject));
      AddKnown(subject, processes.back());
      if (subject.past && !IsSampled(subject)) subject.past.reset();
    }
    return processes;
  }

  Session& session_;
  const std::unique_ptr<Lifecycle> lifecycle_;
  Policy policy_;
  RemovedProcesses removed_;
  Subjects subjects_;
  Stints stints_;
  Rationer rationer_;
  ForkGuard forks_;
  NewcomerFinder newcomers_;
  LowMemoryAlarm low_memory_;
  absl::flat_hash_map<pid_t, Stranger> strangers_;
  std::deque<Process> ended_;
  const double started_ = MonotonicSeconds();
  int tick_ = 0;
  int snapshots_ = 0;
  bool urgent_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Watch>> StartBudgetedWatch(Session& session, Policy policy,
                                                          RemovedProcesses removed) {
  Tracer& tracer = session.instruments().tracer;
  ASSIGN_OR_RETURN(const TrapCost cost, MeasureTrapCost(tracer));
  ASSIGN_OR_RETURN(std::unique_ptr<Lifecycle> lifecycle,
                   Lifecycle::Start(tracer.maps(), Lifecycle::Scope::kMachine));
  return std::make_unique<BudgetedWatch>(session, std::move(policy), std::move(removed),
                                         std::move(lifecycle), cost);
}

}  // namespace mlbpf
