#include "session/stints.h"

#include "analysis/carry.h"
#include "base/clock.h"

namespace mlbpf {

// Every trap walks the probes of all processes at its address. `./dev bench crowd` measures that.
double Stints::SecondsPerTrap() const {
  constexpr double kOthersThatDoubleIt = 40;
  return cost_.seconds * (1 + std::max(count_ - 1, 0) / kOthersThatDoubleIt);
}

// The anchor counts as vital, so that the probes fall silent if it exits. The stint then ends.
void Stints::Begin(Subject& subject, bool is_window, std::optional<double> seconds) {
  const pid_t pid = subject.pid();
  subject.last_probed = MonotonicSeconds();
  const absl::StatusOr<ProbedProcess*> added = session_.Add(pid);
  if (!added.ok()) {
    subject.untraceable = std::string(added.status().message());
    return;
  }
  ProbedProcess& process = **added;
  Program& program = session_.BeginProgram(pid, false, subject.known.key);
  subject.stint = {.process = &process, .program = &program, .is_window = is_window};
  ++count_;
  if (is_window) process.ExpectWindow();
  if (seconds) program.WantCertainty();
  Allow(subject, seconds);
  // An exec before this point is news that is still to be handled, and ends the subject.
  if (lifecycle_.SerialOf(pid) == subject.serial &&
      lifecycle_.Follow(pid, process.slot(), process.anchor(), /*anchor_is_vital=*/true).ok()) {
    process.Discover(/*held=*/false);
  }
  subject.stint->began = MonotonicSeconds();
  subject.has_breakpoints = false;
  // The allocator may be still to come through the loader, or the limit may have passed already.
  const bool hopeful =
      process.ProgramIsOver() || (process.HasProbes() && process.sight().failures.empty());
  const absl::Status trouble = hopeful ? absl::OkStatus() : program.Trouble();
  subject.untraceable = std::string(trouble.message());
  if (!trouble.ok()) End(subject);
}

void Stints::Allow(Subject& subject, std::optional<double> seconds) {
  const Stint& stint = *subject.stint;
  const auto more = static_cast<uint64_t>(std::max(seconds.value_or(0), 0.0) / SecondsPerTrap());
  stint.process->LimitTraps(seconds ? cost_.Weigh(stint.counted) + more + abi::kLimitPassed + 1
                                    : 0);
}

void Stints::Account(Subject& subject) {
  Stint& stint = *subject.stint;
  const Traps before = std::exchange(stint.counted, stint.process->traps());
  const double seconds = (cost_.Weigh(stint.counted) - cost_.Weigh(before)) * SecondsPerTrap();
  stint.cost += seconds;
  subject.known.overhead.traps += stint.counted.all - before.all;
  Charge(subject, seconds);
}

void Stints::Charge(Subject& subject, double seconds) {
  subject.known.overhead.cost_ns += static_cast<int64_t>(seconds * 1e9);
  if (subject.treatment == Treatment::kPinned) return;
  subject.allowance.credit -= seconds;
  spent_ += seconds;
}

void Stints::End(Subject& subject, const Moment& moment) {
  Stint& stint = *subject.stint;
  const bool scan =
      stint.is_window && moment.state == Moment::State::kRunning && !stint.process->ProgramIsOver();
  if (scan) {
    stint.process->StopRecording();
  } else {
    stint.process->Detach();
  }
  Account(subject);
  const double recording_cost = stint.cost;
  const double recorded = MonotonicSeconds() - stint.began;
  Process sample = stint.program->Describe(moment, /*with_blocks=*/false,
                                           scan ? Scanning::kThenDetach : Scanning::kNotNow);
  stint.process->Detach();
  session_.AbandonProgram(subject.pid());
  stint.program = nullptr;
  stint.description.reset();
  stint.ended = MonotonicSeconds();
  if (lifecycle_.SerialOf(subject.pid()) == subject.serial) {
    lifecycle_.Follow(subject.pid(), abi::kNoSlot, 0, false).IgnoreError();
  }
  Account(subject);

  for (Site& site : sample.sites) site.estimated = true;
  if (stint.is_window) {
    ++subject.known.overhead.windows;
    // Without probes the same calls would have taken only the time that the traps left over.
    EstimateRates(subject, std::max(recorded - recording_cost, recorded / 20), sample);
    subject.scan_cost_per_byte =
        (stint.cost - recording_cost) / std::max<int64_t>(subject.peak.anon_bytes, 1);
  }
  const bool found = CarryFindings(subject.past.value_or(Process()), sample);
  news_ |= found && stint.is_window;
  subject.past = std::move(sample);
}

// No leak is taken to be faster than the whole process grew.
void Stints::EstimateRates(const Subject& subject, double recorded_seconds, Process& sample) const {
  const int64_t grown = subject.peak.GrowthFrom(subject.peak_at_window);
  const double ceiling = grown / (subject.stint->began - subject.last_window);
  for (Site& site : sample.sites) {
    if (!site.verdicts) continue;
    const int64_t lost = (*site.verdicts)[Verdict::kDefinitelyLost].bytes +
                         (*site.verdicts)[Verdict::kIndirectlyLost].bytes;
    site.growth_per_second = std::min(lost / recorded_seconds, ceiling);
    site.growing = site.growth_per_second > 0;
  }
}

void Stints::Release(Subject& subject) {
  Account(subject);
  subject.stint.reset();
  --count_;
  session_.Remove(subject.pid());
}

Process Stints::Describe(Subject& subject, bool with_blocks, Scanning scanning) {
  Stint& stint = *subject.stint;
  const uint64_t cpu_ns = ReadCpuTime(subject.pid()).value_or(0);
  const bool is_current = stint.description && stint.described_cpu_ns == cpu_ns &&
                          (stint.description->scanned || scanning == Scanning::kNotNow);
  Process process = is_current && !with_blocks ? *stint.description
                                               : stint.program->Describe({}, with_blocks, scanning);
  if (!with_blocks) {
    stint.description = process;
    stint.described_cpu_ns = cpu_ns;
  }
  if (subject.past) CarryFindings(*subject.past, process);
  return process;
}

}  // namespace mlbpf
