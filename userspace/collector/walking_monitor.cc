#include "collector/walking_monitor.h"

#include <thread>

#include "absl/strings/str_cat.h"
#include "analysis/inventories.h"
#include "analysis/outcome.h"
#include "analysis/urgency.h"
#include "base/clock.h"
#include "proc/activity.h"
#include "proc/identity.h"
#include "proc/stat_file.h"

namespace mlbpf {
namespace {

constexpr size_t kEndedWalkedKept = 200;
constexpr absl::Duration kLongestWalk = absl::Minutes(5);
constexpr absl::Duration kStatsTimeout = absl::Milliseconds(1500);

// No event tells of an exec, or of a pid that is used again.
bool IsSameRun(const Process& one, const Process& other) {
  return one.start_ns == other.start_ns && one.exe == other.exe;
}

}  // namespace

WalkingMonitor::WalkingMonitor(Setup setup)
    : setup_(std::move(setup)),
      schedule_(setup_.policy.budget, std::max<int>(std::thread::hardware_concurrency(), 1),
                MonotonicSeconds()) {
  pending_.Discover(/*min_age=*/0, processes_, [this](pid_t pid) { return Adopt(pid); });
}

WalkingMonitor::~WalkingMonitor() {
  if (walk_ != nullptr) walk_->is_cancelled = true;
  setup_.symbolizer->Cancel();
}

bool WalkingMonitor::Adopt(pid_t pid) {
  const ProcessDir thread(OldestLiveThread(pid));
  MonitoredProcess monitored = {.known = {.key = {pid}}};
  if (thread.id() == 0 || IsOwnProcess(pid) || !ReadIdentity(thread, monitored.known)) return false;
  monitored.known.key = keys_.Next(pid);
  monitored.known.overhead.since_ns = MonotonicNanos();
  monitored.cpu_ns = monitored.stats_cpu_ns = ReadCpuTime(pid).value_or(0);
  monitored.stats.Start(workers_, thread.id());
  schedule_.AddProcess(pid, ReadFootprint(thread).value_or(Footprint()),
                       MonotonicSeconds() - ReadStatFile(thread).value_or(StatFile()).AgeSeconds());
  processes_[pid] = std::move(monitored);
  return true;
}

void WalkingMonitor::Retire(pid_t pid) {
  Process process = Describe(processes_.at(pid));
  process.ended = true;
  if (OutcomeOf(process).has_findings()) ended_.push_back(std::move(process));
  if (ended_.size() > kEndedWalkedKept) ended_.pop_front();
  if (walk_ != nullptr && walk_->pid == pid && !walk_->is_cancelled.exchange(true))
    schedule_.NoteEnded(pid, /*has_question=*/false, MonotonicSeconds());
  schedule_.RemoveProcess(pid);
  explanations_.erase(pid);
  processes_.erase(pid);
  pending_.Add(pid);
}

bool WalkingMonitor::MayWalk(pid_t pid) const {
  return setup_.options.scan && !setup_.options.never_walks && !setup_.removed.Contains(pid) &&
         setup_.policy.RuleFor(ProcessDir(pid)) != ProbeRule::kExcluded;
}

void WalkingMonitor::ReadActivity() {
  const double now = MonotonicSeconds();
  std::vector<pid_t> gone;
  for (auto& [pid, monitored] : processes_) {
    const std::optional<uint64_t> cpu_ns = ReadCpuTime(pid);
    if (!cpu_ns || *cpu_ns < monitored.cpu_ns) {
      gone.push_back(pid);
    } else if (const std::optional<Footprint> size = ReadSizeIfItRan(monitored, *cpu_ns, now)) {
      Process present = {.key = {pid}};
      if (!ReadIdentity(ProcessDir(OldestLiveThread(pid)), present) ||
          !IsSameRun(present, monitored.known)) {
        gone.push_back(pid);
      }
      schedule_.NoteActivity(pid, *size, now);
    }
  }
  for (const pid_t pid : gone) Retire(pid);
  has_news_ |= low_memory_.ShouldSnapshot(schedule_.Growing());
}

void WalkingMonitor::Tick() {
  pending_.Discover(absl::ToDoubleSeconds(setup_.policy.min_age), processes_,
                    [this](pid_t pid) { return Adopt(pid); });
  ReadActivity();
  if (walk_ != nullptr && IsReady(walked_)) CollectWalk();
  const auto due = schedule_.OnTick(MonotonicSeconds(), [this](pid_t pid) { return MayWalk(pid); });
  if (walk_ == nullptr && !due.empty()) StartWalk(due.front().pid);
}

void WalkingMonitor::StartWalk(pid_t pid) {
  const CollectorOptions& options = setup_.options;
  walk_.reset(new WalkJob{pid,
                          *setup_.reader,
                          *setup_.symbolizer,
                          {.read_swap = options.read_swap, .most_bytes = options.walk_bytes},
                          kLongestWalk});
  schedule_.NoteStarted(pid, MonotonicSeconds());
  walked_ = workers_.Submit([job = walk_] {
    RunWalk(*job);
    for (const FileIdentity& file : job->files) job->symbolizer.Forget(file);
  });
}

void WalkingMonitor::CollectWalk() {
  const std::shared_ptr<WalkJob> job = std::exchange(walk_, nullptr);
  if (job->is_cancelled) return;
  const Process& walked = job->result.process;
  bool has_question = false;
  if (!walked.ended && IsSameRun(walked, processes_.at(job->pid).known)) {
    Explanation& known = explanations_[job->pid];
    const int64_t lost_before = UntracedLossIn(known.inventory).bytes;
    known = Explain(&known, *walked.inventory, {});
    const int64_t lost = UntracedLossIn(known.inventory).bytes;
    has_news_ |= lost >= kLargeLoss && lost_before < kLargeLoss;
    has_question = lost > lost_before;
  }
  schedule_.NoteEnded(job->pid, has_question, MonotonicSeconds());
}

Process WalkingMonitor::Describe(const MonitoredProcess& monitored) const {
  Process process = monitored.known;
  process.coverage = Coverage::kCounters;
  process.coverage_reason = "the service has no BPF, and runs on walks alone";
  const auto explained = explanations_.find(process.key.pid);
  if (explained != explanations_.end()) AddExplanation(explained->second, process);
  setup_.options.suppressions.Apply(process);
  return process;
}

Snapshot WalkingMonitor::TakeSnapshot(bool, absl::Duration) {
  ++snapshots_;
  ReadActivity();
  for (auto& [pid, monitored] : processes_) StartRefreshing(monitored, workers_, snapshots_);
  std::vector<Process> list(ended_.begin(), ended_.end());
  for (Process& ended : list) setup_.options.suppressions.Apply(ended);
  for (auto& [pid, monitored] : processes_) {
    monitored.stats.Update(monitored.known.os, kStatsTimeout, setup_.options.waiter);
    list.push_back(Describe(monitored));
  }
  Snapshot snapshot = SnapshotOfInspected(std::move(list), /*is_live=*/true);
  snapshot.number = snapshots_;
  snapshot.trace_id = trace_id_;
  snapshot.of_whole_machine = true;
  growth_.Observe(snapshot);
  has_news_ = false;
  return snapshot;
}

void WalkingMonitor::SetPolicy(MonitorPolicy policy) {
  setup_.policy = std::move(policy);
  schedule_.SetShare(setup_.policy.budget);
}

absl::Status WalkingMonitor::Add(pid_t pid) {
  RETURN_IF_ERROR(CheckAttachable(pid));
  RETURN_IF_ERROR(setup_.removed.Set(pid, /*is_removed=*/false));
  return absl::FailedPreconditionError(
      absl::StrCat("pid ", pid, " can only be walked: ", setup_.why_no_probes));
}

absl::Status WalkingMonitor::Remove(pid_t pid) {
  RETURN_IF_ERROR(CheckAttachable(pid));
  return setup_.removed.Set(pid, /*is_removed=*/true);
}

MonitorStatus WalkingMonitor::Status() const {
  return {.budget = setup_.policy.budget,
          .walk_seconds = schedule_.seconds(),
          .first_walk_seconds = schedule_.first_seconds(),
          .counters = static_cast<int>(processes_.size()),
          .why_no_probes = setup_.why_no_probes};
}

void WalkingMonitor::Recall(Snapshot& earlier) {
  KeepRunningPrograms(processes_, earlier);
  for (Process& process : earlier.processes) {
    if (process.has_budgeted_walk()) explanations_[process.key.pid] = ExplanationIn(process);
    process.sites.clear();
    process.totals = {};
  }
}

}  // namespace mlbpf
