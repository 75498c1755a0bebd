#include "session/rationer.h"

#include <bit>
#include <thread>

#include "base/clock.h"
#include "capture/processor.h"

namespace mlbpf {
namespace {

// A trap can cost a real program more than it costs the loop that measured it: caches are colder
// and stacks deeper. So only this much is spent.
constexpr double kSpentShare = 2.0 / 3;
constexpr double kBurstSeconds = 10;  // Of allowance that a quiet process can save up.

// With more, a trap would cost twice as much as alone. A perf uprobe takes 100 ms to close, one
// after another, and a process has up to about forty.
constexpr int kMaxProbedWithMulti = 32;
// On MIPS that leaves one of glibc's lanes for a window, or for a process that is being replaced.
constexpr int kMaxProbedWithPerf = kOnMips ? 6 : 8;
// With so many, the service can still stop within 30 s after one more process has got its probes.
constexpr size_t kMostPerfProbes = 210;

constexpr double kFirstPause = 60;  // Before a busy process is tried again. It doubles each time.
constexpr double kLongestPause = 3600;
constexpr double kSlowestDetach = 30;
// After mlbpf has run out of something, it tries one more process this often.
constexpr double kShortagePause = 3;

// In all stints, at about 100 bytes of the kernel's memory each.
constexpr int64_t kMostBlocks = 2'000'000;

constexpr double kGrowthFades = 600;
constexpr double kLeastGrowth = 64 << 10;  // The probes' own pages count as a few KiB of growth.
constexpr double kShortestTurn = 300;
constexpr double kRotationPause = 10;
constexpr double kAttachingShare = 0.0025;    // Of one processor.
constexpr double kAttachingBurstTraps = 6e5;  // So that it scales with the machine's speed.

constexpr double kLeastRecordingCost = 0.03;
constexpr double kLongestRecording = 3;
// Until a window has shown better: two passes at 1.5 GB/s, with traps taking half of that time.
constexpr double kFirstScanCostPerByte = 1 / 1.5e9;

// Growth comes first, in steps of sixteen times so that near equals take turns. Then running at
// all.
auto Claim(const Subject& subject, double now) {
  const int growth =
      (std::bit_width(static_cast<uint64_t>(subject.recent_growth / kLeastGrowth)) + 3) / 4;
  return std::tuple(subject.treatment == Treatment::kPinned, growth,
                    subject.last_ran > 0 && now - subject.last_ran < kShortestTurn);
}

double ScanCost(const Subject& subject) {
  const bool measured = subject.known.overhead.windows > 0;
  return subject.peak.anon_bytes * (measured ? subject.scan_cost_per_byte : kFirstScanCostPerByte);
}

double RecordingCost(const Subject& subject) {
  return std::max(ScanCost(subject) / 2, kLeastRecordingCost);
}

}  // namespace

Rationer::Rationer(Stints& stints, Subjects& subjects, const Policy& policy, LinkMethod method)
    : stints_(stints),
      subjects_(subjects),
      policy_(policy),
      method_(method),
      processors_(std::max<int>(std::thread::hardware_concurrency(), 1)),
      now_(MonotonicSeconds()),
      machine_{Rate() * processors_ * kBurstSeconds},
      scanning_{policy.budget * processors_ * kBurstSeconds},
      attaching_{kAttachingBurstTraps * stints.cost().seconds} {}

int Rationer::max_probed() const {
  return policy_.max_probed.value_or(method_ == LinkMethod::kMulti ? kMaxProbedWithMulti
                                                                   : kMaxProbedWithPerf);
}

int Rationer::FreePlaces() const {
  const auto pinned = std::ranges::count(probed_, Treatment::kPinned, &Subject::treatment);
  const int places = std::min(max_probed(), affordable_) - (std::ssize(probed_) - pinned);
  return HasRoomForProbes() ? places : std::min(places, 0);
}

bool Rationer::HasRoomForProbes() const {
  if (method_ != LinkMethod::kPerf || policy_.max_probed) return true;
  size_t probes = 0;
  for (const Subject* subject : probed_) {
    if (Limit(*subject)) probes += subject->stint->process->CountProbes();
  }
  return probes < kMostPerfProbes;
}

absl::Duration Rationer::Patience() const {
  if (window_ != nullptr) return absl::Milliseconds(2);
  return scanned_windows_.empty() ? absl::InfiniteDuration() : absl::Milliseconds(20);
}

// Saving snapshots and answering clients come before probes.
void Rationer::FitToResources() {
  if (stints_.shortages().Note(CheckSpareDescriptors())) {
    affordable_ = std::max(std::min(max_probed(), affordable_) - FreePlaces() - 1, 0);
    next_raise_ = now_ + kShortagePause;
  } else if (IsShort() && now_ >= next_raise_) {
    affordable_ = stints_.shortages().Current().empty() ? INT_MAX : affordable_ + 1;
    next_raise_ = now_ + kShortagePause;
  }
}

double Rationer::Rate() const { return policy_.budget * kSpentShare; }

double Rationer::WindowCost(const Subject& subject) const {
  return RecordingCost(subject) + ScanCost(subject);
}

std::optional<double> Rationer::Limit(const Subject& subject) const {
  if (subject.treatment == Treatment::kPinned) return std::nullopt;
  return std::min(subject.allowance.credit, Rate() * kBurstSeconds);
}

void Rationer::Tend() {
  const double before = std::exchange(now_, MonotonicSeconds());
  const double elapsed = now_ - before;
  std::vector<Subject*> waiting;
  FitToResources();
  for (auto& [pid, subject] : subjects_) {
    Settle(subject, elapsed);
    if (subject.stint || now_ < subject.next_try) continue;
    if (subject.treatment == Treatment::kPinned ||
        (subject.treatment == Treatment::kBudgeted && subject.allowance.credit >= Rate())) {
      waiting.push_back(&subject);
    }
  }

  machine_.credit -= stints_.spent() - std::exchange(machine_spent_, stints_.spent());
  machine_.Earn(elapsed * Rate() * processors_, Rate() * processors_ * kBurstSeconds);
  scanning_.Earn(elapsed * policy_.budget * processors_,
                 policy_.budget * processors_ * kBurstSeconds);
  attaching_.Earn(elapsed * kAttachingShare, kAttachingBurstTraps * stints_.cost().seconds);
  if (machine_.credit < 0) {
    // The dearest goes, unless all that are left cost no more than their part.
    const auto rate = [&](const Subject* subject) {
      return Limit(*subject) ? subject->stint->cost / (now_ - subject->stint->began + 1) : 0;
    };
    const auto dearest = std::ranges::max_element(probed_, {}, rate);
    if (dearest != probed_.end() && rate(*dearest) > Rate() * processors_ / probed_.size()) {
      MakeBusy(**dearest);
    }
  }

  const auto order = [&](const Subject* one) {
    return std::pair(Claim(*one, now_), -one->last_probed);
  };
  const size_t pinned = std::ranges::count(waiting, Treatment::kPinned, &Subject::treatment);
  const size_t best = std::min(waiting.size(), pinned + max_probed());
  std::ranges::partial_sort(waiting, waiting.begin() + best, std::greater(), order);
  waiting.resize(best);
  Rotate(waiting);
  if (window_ == nullptr && machine_.credit >= 0 && scanning_.credit >= 0) OpenWindow();
}

void Rationer::Settle(Subject& subject, double elapsed) {
  subject.recent_growth *= std::max(1 - elapsed / kGrowthFades, 0.0);
  const double saving_for = subject.busy ? WindowCost(subject) : 0;
  // It has lived for a second unprobed before it is first met.
  if (!std::exchange(subject.has_earned, true)) elapsed = 1;
  subject.allowance.Earn(elapsed * Rate(), std::max(Rate() * kBurstSeconds, saving_for));
  if (!subject.stint) return;
  const double cost_before = subject.stint->cost;
  stints_.Account(subject);
  if (subject.IsProbed()) {
    if (subject.stint->is_window) return;
    if (!subject.stint->process->sight().refusal.ok()) {
      subject.untraceable = subject.stint->process->sight().refusal;
      Postpone(subject);
      return Stop(subject);
    }
    // Its forks can overdraw it without a trap.
    if (Limit(subject).value_or(0) < 0) return MakeBusy(subject);
    stints_.Allow(subject, Limit(subject));
  } else if (subject.stint->cost == cost_before || now_ - subject.stint->ended > kSlowestDetach) {
    stints_.Release(subject);
  }
}

// Fills the free places, and now and then gives one to a subject with a better claim.
void Rationer::Rotate(const std::vector<Subject*>& waiting) {
  std::vector<Subject*> budgeted = probed_;
  std::erase_if(budgeted,
                [](const Subject* each) { return each->treatment == Treatment::kPinned; });
  std::ranges::sort(budgeted, std::greater(), [&](const Subject* subject) {
    return std::pair(Claim(*subject, now_), subject->stint->began);
  });
  int places = FreePlaces();
  for (; places < 0; ++places, budgeted.pop_back()) Stop(*budgeted.back());

  starting_.clear();
  for (const Subject* subject : waiting) {
    if (subject->treatment != Treatment::kPinned) {
      if (machine_.credit < 0 || attaching_.credit < 0) break;
      if (places == 0 && now_ >= next_rotation_ && !budgeted.empty()) {
        Subject& weakest = *budgeted.back();
        const auto claim = Claim(*subject, now_);
        const bool has_had_its_turn = now_ - weakest.stint->began > kShortestTurn;
        if (claim > Claim(weakest, now_) ||
            (claim == Claim(weakest, now_) && std::get<2>(claim) && has_had_its_turn)) {
          Stop(weakest);
          ++places;
          next_rotation_ = now_ + kRotationPause;
        }
      }
      if (places-- == 0) break;
    }
    starting_.push_back(subject->pid());
  }
  std::ranges::reverse(starting_);
}

void Rationer::Begin(Subject& subject) {
  const double start = ThreadCpuSeconds();
  stints_.Begin(subject, /*is_window=*/false, Limit(subject));
  attaching_.credit -= ThreadCpuSeconds() - start;
  if (subject.IsProbed()) {
    subject.busy = subject.slows_children = false;
    probed_.push_back(&subject);
  } else if (absl::IsResourceExhausted(subject.untraceable)) {
    affordable_ = std::min(max_probed(), affordable_) - std::max(FreePlaces(), 0);
    next_raise_ = subject.next_try = now_ + kShortagePause;
    starting_.clear();
  } else {
    Postpone(subject);
  }
}

void Rationer::Postpone(Subject& subject) {
  subject.try_pause = std::clamp(2 * subject.try_pause, kFirstPause, kLongestPause);
  subject.next_try = now_ + subject.try_pause;
}

void Rationer::OpenWindow() {
  Subject* best = nullptr;
  for (auto& [pid, subject] : subjects_) {
    if (subject.busy && !subject.stint && subject.treatment == Treatment::kBudgeted &&
        subject.peak.GrowthFrom(subject.peak_at_window) > 0 &&
        subject.allowance.credit >= WindowCost(subject) &&
        std::ranges::count(starting_, pid) == 0 &&
        (best == nullptr || subject.last_window < best->last_window)) {
      best = &subject;
    }
  }
  if (best == nullptr) return;
  recording_plan_ = RecordingCost(*best);
  // A scan that is cut off proves nothing, so it may overdraw. The next window then comes later.
  stints_.Begin(*best, /*is_window=*/true, best->allowance.credit + 3 * WindowCost(*best));
  if (!best->IsProbed()) {
    best->peak_at_window = best->peak;
    best->last_window = now_;
    return;
  }
  stints_.Account(*best);
  recording_plan_ += best->stint->cost;
  window_ = best;
}

void Rationer::CloseWindow() {
  if (window_ == nullptr) return;
  Subject& subject = *std::exchange(window_, nullptr);
  stints_.Account(subject);
  const double seconds = MonotonicSeconds() - subject.stint->began;
  if (seconds >= kLongestRecording && subject.stint->cost < seconds * Rate() / 2) {
    subject.next_try = 0;
  }
  stints_.ScanWindow(subject);
  scanned_windows_.push_back(&subject);
}

void Rationer::EndScannedWindows() {
  for (Subject* subject : std::vector(scanned_windows_)) {
    const Program& program = *subject->stint->program;
    if (program.IsScanning()) continue;
    scanning_.credit -= program.ScanCpuSeconds();
    Stop(*subject);
    subject->peak_at_window = subject->peak;
    subject->last_window = subject->stint->began;
  }
}

bool Rationer::Advance() {
  EndScannedWindows();
  for (Subject* subject : std::vector(probed_)) {
    if (!subject->stint->process->ProgramIsOver()) continue;
    if (subject->stint->process->PassedLimit()) {
      MakeBusy(*subject);
    } else if (OldestLiveThread(subject->pid()) != 0) {
      Stop(*subject);
    }
  }
  if (window_ != nullptr) {
    stints_.Account(*window_);
    const Stint& stint = *window_->stint;
    if (stint.cost >= recording_plan_ || stint.process->ProgramIsOver() ||
        MonotonicSeconds() - stint.began >= kLongestRecording) {
      CloseWindow();
    }
    return false;
  }
  if (starting_.empty()) return false;
  const auto next = subjects_.find(starting_.back());
  starting_.pop_back();
  if (next != subjects_.end() && !next->second.stint &&
      next->second.treatment != Treatment::kExcluded &&
      (next->second.treatment == Treatment::kPinned || HasRoomForProbes())) {
    Begin(next->second);
  }
  return !starting_.empty();
}

void Rationer::MakeBusy(Subject& subject) {
  const bool lasted = now_ - subject.stint->began > subject.try_pause;
  subject.try_pause =
      lasted ? kFirstPause : std::clamp(2 * subject.try_pause, kFirstPause, kLongestPause);
  subject.next_try = now_ + subject.try_pause;
  subject.busy = true;
  subject.peak_at_window = subject.peak;
  subject.last_window = now_;
  Stop(subject);
}

void Rationer::Stop(Subject& subject, const Moment& moment) {
  std::erase(probed_, &subject);
  std::erase(scanned_windows_, &subject);
  if (window_ == &subject) window_ = nullptr;
  if (subject.IsProbed()) stints_.End(subject, moment);
}

void Rationer::StartScans(bool with_blocks) {
  for (Subject* subject : probed_) {
    const Stint& stint = *subject->stint;
    // Only a scan that is long by any measure is spaced out.
    constexpr double kFreeScanTraps = 2e5;
    const double seconds =
        stint.program->ScanCpuSeconds() - kFreeScanTraps * stints_.cost().seconds;
    if (with_blocks || !Limit(*subject) ||
        MonotonicSeconds() >= stint.scan_began + seconds / policy_.budget) {
      stints_.StartScan(*subject, with_blocks);
    }
  }
}

void Rationer::AwaitScans() {
  for (const Subject* subject : probed_) subject->stint->program->AwaitScan();
  for (const Subject* subject : scanned_windows_) subject->stint->program->AwaitScan();
  EndScannedWindows();
}

Process Rationer::Describe(Subject& subject, bool with_blocks) {
  Stint& stint = *subject.stint;
  Process process = stints_.Describe(subject, with_blocks);
  stint.blocks = Limit(subject) ? process.totals.live.blocks : 0;
  int64_t blocks = 0;
  for (const Subject* other : probed_) blocks += other->stint->blocks;
  // Its next stint starts with empty records.
  if (blocks > kMostBlocks && stint.blocks > kMostBlocks / std::ssize(probed_)) Stop(subject);
  return process;
}

}  // namespace mlbpf
