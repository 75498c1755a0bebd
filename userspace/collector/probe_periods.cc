#include "collector/probe_periods.h"

#include <algorithm>
#include <vector>

#include "analysis/earlier_findings.h"
#include "base/clock.h"
#include "bpf/abi.h"
#include "collector/aimed_window.h"
#include "collector/background_scan.h"
#include "collector/context.h"
#include "model/block.h"
#include "model/site.h"
#include "probes/events.h"
#include "probes/record_store.h"
#include "probes/shortages.h"
#include "proc/activity.h"
#include "proc/process_dir.h"

namespace mlbpf {
namespace {

// No leak is taken to be faster than the whole process grew.
void EstimateRates(const BudgetAction& window_end, Process& sample) {
  for (Site& site : sample.sites) {
    if (!site.verdicts) continue;
    const int64_t lost = (*site.verdicts)[Verdict::kDefinitelyLost].bytes +
                         (*site.verdicts)[Verdict::kIndirectlyLost].bytes;
    site.growth_per_second =
        std::min(lost / window_end.recorded_seconds, window_end.growth_per_second);
    site.growing = site.growth_per_second > 0;
  }
}

}  // namespace

void ProbePeriods::RunActions(const ProcessState& state) {
  using Kind = BudgetAction::Kind;
  while (const std::optional<BudgetAction> action = scheduler_.TakeAction()) {
    switch (action->kind) {
      case Kind::kAttach:
      case Kind::kOpenWindow:
      case Kind::kOpenAimedWindow:
        Attach(*action);
        break;
      case Kind::kSetLimit:
        SetLimit(periods_.at(action->pid), action->limit);
        break;
      case Kind::kScanWindow:
        ScanWindow(action->pid);
        break;
      case Kind::kDetach:
        Detach(*action, state);
        break;
      case Kind::kStopCounting:
        StopCounting(action->pid);
        break;
    }
  }
}

void ProbePeriods::ReportCosts() {
  for (const auto& [pid, period] : periods_) {
    CountTraps(pid);
    if (!IsTraced(pid) || period.process->coverage().refusal.ok()) continue;
    processes_.at(pid).untraceable = period.process->coverage().refusal;
    scheduler_.NoteUntraceable(pid);
  }
  RunActions();
}

void ProbePeriods::ReportEndedScans() {
  for (const auto& [pid, period] : periods_) {
    if (period.tracker != nullptr && period.is_being_scanned &&
        !period.tracker->scan().IsRunning()) {
      scheduler_.NoteScanEnded(pid, period.tracker->scan().CpuSeconds());
    }
  }
  RunActions();
}

void ProbePeriods::ReportProgress() {
  ReportEndedScans();
  for (const auto& [pid, period] : periods_) {
    if (period.tracker == nullptr || period.is_being_scanned) continue;
    if (period.is_window) CountTraps(pid);
    if (!period.process->ProgramIsOver()) continue;
    const bool passed_limit = period.process->PassedLimit();
    // The period of a process that has exited ends with its exit event.
    if (period.is_window || passed_limit || OldestLiveThread(pid) != 0) {
      scheduler_.NoteProbesOff(pid, passed_limit, MonotonicSeconds());
    }
  }
  RunActions();
}

ProbedProcess* ProbePeriods::ProbesOf(pid_t pid) const {
  const auto period = periods_.find(pid);
  return period != periods_.end() && period->second.tracker ? period->second.process : nullptr;
}

bool ProbePeriods::IsTraced(pid_t pid) const {
  return ProbesOf(pid) != nullptr && !periods_.at(pid).is_window;
}

void ProbePeriods::Attach(const BudgetAction& action) {
  using Result = AttachResult::Kind;
  const double cpu_at_start = ThreadCpuSeconds();
  const absl::Status status = processes_.at(action.pid).untraceable = PutProbesOn(action);
  if (periods_.contains(action.pid) && status.ok()) CountTraps(action.pid);
  if (periods_.contains(action.pid) && !status.ok()) Detach(action, {});
  if (action.kind == BudgetAction::Kind::kOpenAimedWindow && !status.ok())
    aimed_windows_[action.pid] = {};
  const Result result = status.ok()                         ? Result::kAttached
                        : absl::IsResourceExhausted(status) ? Result::kOutOfResources
                                                            : Result::kUntraceable;
  scheduler_.NoteAttach(action.pid, {result, ThreadCpuSeconds() - cpu_at_start},
                        MonotonicSeconds());
}

// The anchor counts as required, so that the probes fall silent if it exits. The period then ends.
absl::Status ProbePeriods::PutProbesOn(const BudgetAction& action) {
  const pid_t pid = action.pid;
  const MonitoredProcess& monitored = processes_.at(pid);
  Shortages& shortages = collector_.context().engine.shortages();
  const absl::StatusOr<ProbedProcess*> added = collector_.processes().Add(pid);
  shortages.Note(added.status());
  RETURN_IF_ERROR(added.status());
  ProbedProcess& process = **added;
  ProcessTracker& tracker = collector_.processes().BeginProgram(pid, false, monitored.known.key);
  ProbePeriod& period =
      periods_[pid] = {&process, &tracker, action.kind != BudgetAction::Kind::kAttach,
                       action.kind == BudgetAction::Kind::kOpenAimedWindow};
  process.SetProgramStart(monitored.program_start);
  if (period.is_aimed) {
    process.ExpectAimedWindow(monitored.aims);
  } else if (period.is_window) {
    process.ExpectProvingWindow();
  }
  if (action.limit) tracker.WantCertainty();
  SetLimit(period, action.limit);
  // An exec before this point is an event that is still to be handled, and ends the period.
  if (process_events_.SerialOf(pid) == monitored.serial &&
      process_events_.Follow(pid, process.slot(), process.anchor(), /*anchor_is_required=*/true)
          .ok()) {
    process.Discover(/*held=*/false);
  }

  period.began_ns = MonotonicNanos();
  if (absl::Status spare = CheckSpareDescriptors(); shortages.Note(spare)) return spare;
  const TraceCoverage& coverage = process.coverage();
  if (coverage.lacked_resources)
    return absl::ResourceExhaustedError(tracker.CheckTraced().message());
  // The allocator may be still to come through the loader, or the limit may have passed already.
  const bool may_work =
      process.ProgramIsOver() ||
      ((process.HasProbes() || !coverage.waiting.empty()) && coverage.failures.empty());
  return may_work ? absl::OkStatus() : tracker.CheckTraced();
}

void ProbePeriods::SetLimit(const ProbePeriod& period, std::optional<double> seconds) const {
  const auto more =
      static_cast<uint64_t>(std::max(seconds.value_or(0), 0.0) / scheduler_.SecondsPerTrap());
  period.process->LimitTraps(seconds ? cost_.Weigh(period.counted) + more + abi::kLimitPassed + 1
                                     : 0);
}

void ProbePeriods::CountTraps(pid_t pid) {
  ProbePeriod& period = periods_.at(pid);
  const Traps before = std::exchange(period.counted, period.process->traps());
  processes_.at(pid).known.overhead.traps += period.counted.all - before.all;
  scheduler_.NoteTraps(
      pid, (cost_.Weigh(period.counted) - cost_.Weigh(before)) * scheduler_.SecondsPerTrap());
  scheduler_.NoteProbeCount(pid, period.process->CountProbes());
}

void ProbePeriods::ScanWindow(pid_t pid) {
  ProbePeriod& period = periods_.at(pid);
  period.process->StopRecording();
  period.is_being_scanned = true;
  if (!period.process->ProgramIsOver()) period.tracker->StartScan(false, ScanMode::kThenDetach);
}

AimedWindow ProbePeriods::ReadAimedWindow(const ProbePeriod& period, uint64_t ended_ns) {
  CollectorContext& context = collector_.context();
  const ProgramId program = period.process->program();
  AimedWindow window = {period.began_ns, ended_ns,
                        cost_.Weigh(period.process->traps()) * scheduler_.SecondsPerTrap()};
  const absl::Status read =
      context.engine.records().ForEachBlock(program, [&](const RawBlock& block) {
        window.blocks.push_back(block);
        window.ended_ns = std::max(window.ended_ns, block.born_ns);
      });
  const absl::StatusOr<std::vector<RawSite>> sites = context.engine.records().ReadSites(program);
  if (!read.ok() || !sites.ok() || window.ended_ns <= window.began_ns) return {};
  std::ranges::sort(window.blocks, {}, &RawBlock::address);
  context.dispatch_events();
  for (const RawSite& site : *sites)
    window.sites[site.stack] = {context.stacks.Get(site.stack), site.allocs};
  return window;
}

Process ProbePeriods::TakeSample(ProbePeriod& period, const ProcessState& state,
                                 MonitoredProcess& monitored) {
  constexpr size_t kMostProvenBlocks = 20'000;
  ProcessTracker& tracker = *period.tracker;
  const bool was_scanned =
      period.is_window && tracker.scan().is_pending() && !tracker.scan().IsRunning();
  Process sample = was_scanned ? tracker.TakeScan(/*with_blocks=*/false)
                               : tracker.Describe(state, /*with_blocks=*/false, ScanMode::kNotNow);
  for (const auto& block : tracker.LostBlocks()) {
    if (monitored.proven_blocks.size() < kMostProvenBlocks) monitored.proven_blocks.insert(block);
  }
  return sample;
}

void ProbePeriods::Detach(const BudgetAction& action, const ProcessState& state) {
  const pid_t pid = action.pid;
  MonitoredProcess& monitored = processes_.at(pid);
  ProbePeriod& period = periods_.at(pid);
  // Probes that fell silent by themselves did so with their last block.
  const uint64_t ended_ns = period.process->ProgramIsOver() ? 0 : MonotonicNanos();
  period.process->Detach();
  Process sample;
  if (period.is_aimed) {
    (aimed_windows_[pid] = ReadAimedWindow(period, ended_ns)).aims = monitored.aims;
  } else {
    sample = TakeSample(period, state, monitored);
  }
  collector_.processes().AbandonProgram(pid);
  period.tracker = nullptr;
  period.description.reset();
  if (process_events_.SerialOf(pid) == monitored.serial)
    process_events_.Follow(pid, abi::kNoSlot, 0, false).IgnoreError();
  CountTraps(pid);
  scheduler_.NoteDetached(pid);

  for (Site& site : sample.sites) site.estimated = true;
  monitored.known.overhead.windows += period.is_window;
  if (period.is_aimed) return;
  if (action.recorded_seconds > 0) EstimateRates(action, sample);
  has_new_loss_ |= CarryFindings(monitored.past.value_or(Process()), sample) && period.is_window;
  monitored.past = std::move(sample);
}

void ProbePeriods::StopCounting(pid_t pid) {
  if (!periods_.contains(pid)) return;
  CountTraps(pid);
  periods_.erase(pid);
  collector_.processes().Remove(pid);
  if (absl::IsResourceExhausted(processes_.at(pid).untraceable))
    collector_.ReleaseFiles(absl::ZeroDuration());
}

void ProbePeriods::StartScans(bool with_blocks) {
  for (auto& [pid, period] : periods_) {
    if (!IsTraced(pid)) continue;
    ProcessTracker& tracker = *period.tracker;
    const double now = MonotonicSeconds();
    if (!with_blocks &&
        !scheduler_.MayScan(pid, period.scan_began, tracker.scan().CpuSeconds(), now))
      continue;
    // A process that has not run since its last scan needs no other.
    const uint64_t cpu_ns = ReadCpuTime(pid).value_or(0);
    tracker.CollectLateScan();
    if (tracker.scan().is_pending() || (!with_blocks && period.scanned_cpu_ns == cpu_ns)) continue;
    period.scanned_cpu_ns = cpu_ns;
    period.scan_began = now;
    tracker.StartScan(with_blocks);
  }
}

void ProbePeriods::AwaitScans() {
  for (const auto& [pid, period] : periods_) {
    if (period.tracker != nullptr) period.tracker->AwaitScan();
  }
  for (const auto& [pid, period] : periods_) CountTraps(pid);
  ReportEndedScans();
}

Process ProbePeriods::Describe(pid_t pid, bool with_blocks) {
  ProbePeriod& period = periods_.at(pid);
  const BackgroundScan& scan = period.tracker->scan();
  const uint64_t cpu_ns =
      (scan.is_pending() ? period.scanned_cpu_ns : ReadCpuTime(pid)).value_or(0);
  const bool is_current =
      period.description && period.described_cpu_ns == cpu_ns && !scan.is_pending() && !with_blocks;
  Process process = is_current ? *period.description : period.tracker->TakeScan(with_blocks);
  if (!process.scanned && !scan.is_pending()) period.scanned_cpu_ns.reset();
  // A scan that is under way, or probes that have yet to go on, change it while the process sleeps.
  if (scan.is_pending() || !period.process->coverage().waiting.empty()) {
    period.description.reset();
  } else if (!is_current) {
    auto blocks = std::exchange(process.blocks, std::nullopt);
    period.description = process;
    period.description->freed_blocks.clear();
    period.described_cpu_ns = cpu_ns;
    process.blocks = std::move(blocks);
  }
  if (const std::optional<Process>& past = processes_.at(pid).past) CarryFindings(*past, process);
  scheduler_.NoteRecordedBlocks(pid, process.totals.live.blocks);
  RunActions();
  return process;
}

}  // namespace mlbpf
