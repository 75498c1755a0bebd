#include "budget/walk_scheduler.h"

#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "budget/constants.h"
#include "model/footprint.h"

namespace mlbpf {

void WalkScheduler::AddProcess(pid_t pid, Footprint size, double born) {
  processes_[pid] = {.born = born, .size = size, .mark = size};
}

void WalkScheduler::NoteActivity(pid_t pid, Footprint size, double now) {
  Entry& process = processes_.at(pid);
  process.last_ran = now;
  const int64_t gained = size.anon_bytes - std::exchange(process.size, size).anon_bytes;
  if (gained > std::max<double>(kLoadingShare * size.anon_bytes, 8 * kSmallProcessBytes))
    process.last_loading = now;
  // One that has given back much may well be growing again below its old peak.
  if (process.mark.GrowthFrom(size) > process.mark.anon_bytes / 10) process.mark = size;
  const int64_t growth = size.GrowthFrom(process.mark);
  if (growth < kLeastGrowthBytes) return;
  if (now - std::exchange(process.last_grew, now) > kGrowthFadeSeconds) {
    process.growing_since = now;
    process.walks_while_growing = 0;
  }
  process.recent_growth += static_cast<double>(growth);
  process.mark = {std::max(size.anon_bytes, process.mark.anon_bytes),
                  std::max(size.data_bytes, process.mark.data_bytes)};
}

void WalkScheduler::NoteStarted(pid_t pid, double now) {
  Entry& process = processes_.at(pid);
  process.is_routine = !HasNews(process);
  process.is_running = true;
  process.began = now;
}

void WalkScheduler::NoteEnded(pid_t pid, bool has_question, double now) {
  Entry& process = processes_.at(pid);
  process.is_running = false;
  process.has_question = has_question;
  process.ended = now;
  seconds_ += now - process.began;
  if (process.is_routine) return routine_.Spend(now - process.began);
  if (process.walks_while_growing++ >= kFirstWalks) return;
  first_seconds_ += now - process.began;
  allowance_.Spend(std::min(now - process.began, kMostOfAllowance));
}

double WalkScheduler::SecondsUnderWay(bool only_first) const {
  double seconds = 0;
  for (const auto& [pid, process] : processes_) {
    const bool is_first = !process.is_routine && process.walks_while_growing < kFirstWalks;
    if (process.is_running && (is_first || !only_first))
      seconds += std::max(now_ - process.began, 0.0);
  }
  return seconds;
}

bool WalkScheduler::HasNews(const Entry& process) {
  return process.last_grew > process.began ||
         (process.has_question && process.last_ran > process.began);
}

bool WalkScheduler::IsDueAsGrowing(const Entry& process, int growing) const {
  if (process.walks_while_growing >= kFirstWalks) {
    const double paid_after =
        (process.ended - process.began) * growing / (share_ * processors_ * kLaterWalkShare);
    return now_ >= process.ended + std::max(kPauseBeforeLaterWalks, paid_after);
  }
  // Unless they have a question to answer, the first walks should see more than the first seconds.
  const double pause = std::clamp(process.has_question ? 0 : process.ended - process.growing_since,
                                  kPauseBeforeFirstWalks, kLongestPauseBeforeFirstWalks);
  const bool is_loading =
      now_ - process.last_loading < kCalmSeconds && now_ - process.growing_since < kLongestLoading;
  const double reserve = now_ - process.born < kYoungSeconds ? kWalkAllowance / 2 : 0;
  return now_ >= process.ended + pause && !is_loading && allowance_.seconds() > reserve;
}

bool WalkScheduler::IsDueAsRoutine(const Entry& process) const {
  const double reserve =
      process.size.anon_bytes < kSmallProcessBytes ? kRoutineAllowance - kAllowanceOfSmall : 0;
  return process.last_ran >= process.began && now_ >= process.ended + kRoutinePause &&
         routine_.seconds() > reserve;
}

std::vector<WalkScheduler::DueWalk> WalkScheduler::OnTick(
    double now, const std::function<bool(pid_t)>& may_walk) {
  const double elapsed = now - std::exchange(now_, now);
  allowance_.Earn(elapsed * share_ * processors_ * kFirstWalkShare, kWalkAllowance);
  routine_.Earn(elapsed * share_ * kRoutineWalkShare, kRoutineAllowance);

  int growing = 0;
  bool has_routine = false;
  for (auto& [pid, process] : processes_) {
    process.recent_growth *= std::max(1 - elapsed / kGrowthFadeSeconds, 0.0);
    growing += HasNews(process) && process.walks_while_growing >= kFirstWalks;
    has_routine |= process.is_running && process.is_routine;
  }
  std::vector<DueWalk> due;
  std::optional<pid_t> routine;
  // Those that have never been walked come first, and of those the largest.
  const auto rank = [&](pid_t pid) {
    return std::pair(-processes_.at(pid).ended, processes_.at(pid).size.anon_bytes);
  };
  for (const auto& [pid, process] : processes_) {
    if (process.is_running || now - process.born < kLeastAgeForWalk) continue;
    if (HasNews(process)) {
      if (IsDueAsGrowing(process, growing) && may_walk(pid)) due.push_back({pid});
    } else if (!has_routine && IsDueAsRoutine(process) &&
               (!routine || rank(pid) > rank(*routine)) && may_walk(pid)) {
      routine = pid;
    }
  }
  std::ranges::stable_sort(due, std::greater(), [&](const DueWalk& walk) {
    return processes_.at(walk.pid).recent_growth;
  });
  if (routine) due.push_back({*routine, true});
  return due;
}

std::vector<pid_t> WalkScheduler::Growing() const {
  std::vector<pid_t> pids;
  for (const auto& [pid, process] : processes_) {
    if (now_ - process.last_grew < kGrowthFadeSeconds && now_ - process.born >= kLeastAgeForWalk)
      pids.push_back(pid);
  }
  std::ranges::stable_sort(pids, std::greater(),
                           [&](pid_t pid) { return processes_.at(pid).recent_growth; });
  return pids;
}

}  // namespace mlbpf
