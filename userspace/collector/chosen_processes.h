// The processes that `attach --budget` covers: those of a selection, and their descendants.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <utility>

#include "model/snapshot.h"
#include "proc/selection.h"

namespace mlbpf {

class ChosenProcesses {
 public:
  explicit ChosenProcesses(Selection selection) : selection_(std::move(selection)) {}

  const Selection& selection() const { return selection_; }
  // It is ChosenBy::kNobody for a process that is not covered.
  ChosenBy Choose(pid_t pid);
  // Call it about once a second.
  void ForgetEnded();

  bool has_matched() const { return has_matched_; }
  bool AreDone() const { return !selection_.IsEndless() && has_matched_ && chosen_.empty(); }

 private:
  const Selection selection_;
  std::map<pid_t, ChosenBy> chosen_;  // They stay so through an exec.
  std::set<pid_t> met_;               // The selection's pids count once, since each may be reused.
  bool has_matched_ = false;
};

}  // namespace mlbpf
