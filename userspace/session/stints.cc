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
    shortages().Note(subject.untraceable = added.status());
    return;
  }
  ProbedProcess& process = **added;
  Program& program = session_.BeginProgram(pid, false, subject.known.key);
  subject.stint = {.process = &process, .program = &program, .is_window = is_window};
  ++count_;
  process.SetProgramStart(subject.program_start);
  if (is_window) process.ExpectWindow();
  if (seconds) program.WantCertainty();
  Allow(subject, seconds);
  // An exec before this point is news that is still to be handled, and ends the subject.
  if (lifecycle_.SerialOf(pid) == subject.serial &&
      lifecycle_.Follow(pid, process.slot(), process.anchor(), /*anchor_is_vital=*/true).ok()) {
    process.Discover(/*held=*/false);
  }
  subject.stint->began = MonotonicSeconds();
  // The allocator may be still to come through the loader, or the limit may have passed already.
  const Sight& sight = process.sight();
  const bool is_hopeful =
      process.ProgramIsOver() ||
      ((process.HasProbes() || !sight.waiting.empty()) && sight.failures.empty());
  subject.untraceable = is_hopeful ? absl::OkStatus() : program.Trouble();
  if (sight.lacked_resources) {
    subject.untraceable = absl::ResourceExhaustedError(program.Trouble().message());
  }
  if (const absl::Status spare = CheckSpareDescriptors(); shortages().Note(spare)) {
    subject.untraceable = spare;
  }
  if (subject.untraceable.ok()) return;
  End(subject);
  if (!absl::IsResourceExhausted(subject.untraceable)) return;
  Release(subject);
  session_.ReleaseFiles(absl::ZeroDuration());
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

void Stints::ScanWindow(Subject& subject) {
  Stint& stint = *subject.stint;
  stint.process->StopRecording();
  Account(subject);
  stint.recording_cost = stint.cost;
  stint.recorded_seconds = MonotonicSeconds() - stint.began;
  if (!stint.process->ProgramIsOver()) stint.program->StartScan(false, Scanning::kThenDetach);
}

void Stints::End(Subject& subject, const Moment& moment) {
  Stint& stint = *subject.stint;
  Program& program = *stint.program;
  stint.process->Detach();
  const bool was_scanned = stint.is_window && program.HasScan() && !program.IsScanning();
  Process sample = was_scanned ? program.TakeScan(/*with_blocks=*/false)
                               : program.Describe(moment, /*with_blocks=*/false, Scanning::kNotNow);
  session_.AbandonProgram(subject.pid());
  stint.program = nullptr;
  stint.description.reset();
  stint.ended = MonotonicSeconds();
  if (lifecycle_.SerialOf(subject.pid()) == subject.serial) {
    lifecycle_.Follow(subject.pid(), abi::kNoSlot, 0, false).IgnoreError();
  }
  Account(subject);

  for (Site& site : sample.sites) site.estimated = true;
  subject.known.overhead.windows += stint.is_window;
  if (stint.recorded_seconds > 0) {
    // Without probes the same calls would have taken only the time that the traps left over.
    const double recorded = stint.recorded_seconds;
    EstimateRates(subject, std::max(recorded - stint.recording_cost, recorded / 20), sample);
    subject.scan_cost_per_byte =
        (stint.cost - stint.recording_cost) / std::max<int64_t>(subject.peak.anon_bytes, 1);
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

void Stints::StartScan(Subject& subject, bool with_blocks) {
  Stint& stint = *subject.stint;
  const uint64_t cpu_ns = ReadCpuTime(subject.pid()).value_or(0);
  stint.program->CollectLateScan();
  if (stint.program->HasScan() || (!with_blocks && stint.scanned_cpu_ns == cpu_ns)) return;
  stint.scanned_cpu_ns = cpu_ns;
  stint.scan_began = MonotonicSeconds();
  stint.program->StartScan(with_blocks);
}

Process Stints::Describe(Subject& subject, bool with_blocks) {
  Stint& stint = *subject.stint;
  Program& program = *stint.program;
  const uint64_t cpu_ns =
      program.HasScan() ? stint.scanned_cpu_ns.value_or(0) : ReadCpuTime(subject.pid()).value_or(0);
  const bool is_current =
      stint.description && stint.described_cpu_ns == cpu_ns && !program.HasScan() && !with_blocks;
  Process process = is_current ? *stint.description : program.TakeScan(with_blocks);
  if (!process.scanned && !program.HasScan()) stint.scanned_cpu_ns.reset();
  // A scan that is under way, or probes that have yet to go on, change it while the process sleeps.
  if (program.HasScan() || !stint.process->sight().waiting.empty()) {
    stint.description.reset();
  } else if (!is_current) {
    auto blocks = std::exchange(process.blocks, std::nullopt);
    stint.description = process;
    stint.description->freed_blocks.clear();
    stint.described_cpu_ns = cpu_ns;
    process.blocks = std::move(blocks);
  }
  if (subject.past) CarryFindings(*subject.past, process);
  return process;
}

}  // namespace mlbpf
