// Decides whose heap is walked when. Like BudgetScheduler it reads no clock, and times are in
// seconds.
//
// A walk is charged the time that it takes. A process that begins to grow gets its first walks at
// once, from an allowance. After those, each growing process pauses for as long as its own share
// needs to pay for its last walk, so that a large heap delays no other.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <vector>

#include "budget/constants.h"
#include "budget/token_bucket.h"
#include "model/footprint.h"

namespace mlbpf {

class WalkScheduler {
 public:
  WalkScheduler(double share, int processors, double now)
      : share_(share), processors_(processors), now_(now) {}

  void SetShare(double share) { share_ = share; }

  void AddProcess(pid_t pid, Footprint size, double born);
  void RemoveProcess(pid_t pid) { processes_.erase(pid); }
  // It has run since the last look.
  void NoteActivity(pid_t pid, Footprint size, double now);
  void NoteStarted(pid_t pid, double now);
  // With `has_question`, it has a loss whose rate or line is not known, and counts as growing.
  void NoteEnded(pid_t pid, bool has_question, double now);
  // mlbpf has worked that long on growing processes, but not on a walk.
  void Charge(double seconds) { allowance_.Spend(seconds); }

  struct DueWalk {
    pid_t pid = 0;
    bool is_routine = false;

    bool operator==(const DueWalk&) const = default;
  };
  // Call it about once a second. Of those that `may_walk`, the growing ones come first, and then at
  // most one other.
  std::vector<DueWalk> OnTick(double now, const std::function<bool(pid_t)>& may_walk);

  // Those that have grown lately and are old enough to be looked at, fastest first.
  std::vector<pid_t> Growing() const;
  bool HasAllowance() const { return !allowance_.is_overdrawn(); }
  // No walk of it is under way, and none has begun since it last ran.
  bool NeedsWalk(pid_t pid) const {
    const Entry& process = processes_.at(pid);
    return !process.is_running && process.last_ran >= process.began;
  }
  // What all walks have taken so far, and the first ones of growing processes among them.
  // Those that are under way count up to the last tick.
  double seconds() const { return seconds_ + SecondsUnderWay(/*only_first=*/false); }
  double first_seconds() const { return first_seconds_ + SecondsUnderWay(/*only_first=*/true); }
  double BirthOf(pid_t pid) const { return processes_.at(pid).born; }

 private:
  static constexpr double kNever = -1e18;

  struct Entry {
    double born = 0;
    Footprint size;
    Footprint mark;  // Growth is counted from here.
    double last_ran = kNever;
    double last_loading = kNever;
    double growing_since = kNever;
    double last_grew = kNever;
    double recent_growth = 0;  // In bytes, which fade.

    // These are of its last walk.
    bool is_running = false;
    bool is_routine = false;
    bool has_question = false;
    double began = kNever;
    double ended = kNever;
    int walks_while_growing = 0;
  };

  double SecondsUnderWay(bool only_first) const;
  static bool HasNews(const Entry& process);
  bool IsDueAsGrowing(const Entry& process, int growing) const;
  bool IsDueAsRoutine(const Entry& process) const;

  double share_;
  const int processors_;
  double now_;  // Of the last tick.
  std::map<pid_t, Entry> processes_;
  TokenBucket allowance_{kWalkAllowance};
  TokenBucket routine_{kRoutineAllowance};
  double seconds_ = 0;
  double first_seconds_ = 0;
};

}  // namespace mlbpf
