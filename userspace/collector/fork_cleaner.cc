#include "collector/fork_cleaner.h"

#include <sys/types.h>

#include <map>
#include <optional>
#include <vector>

#include "probes/probed_process.h"
#include "proc/activity.h"

namespace mlbpf {

void ForkCleaner::Note(const ProcessChange& change) {
  using Kind = ProcessChange::Kind;
  const double time = static_cast<double>(change.time_ns) / 1e9;
  if (change.kind == Kind::kFork || change.kind == Kind::kVfork) {
    if (change.serial != 0)
      forks_.NoteFork(change.pid, change.other, change.kind == Kind::kVfork, time);
  } else if (change.kind == Kind::kExit) {
    forks_.NoteExit(change.pid, time);
    periods_.RunActions();
  } else if (change.kind != Kind::kAnchorExit) {
    forks_.NoteExec(change.pid);
  }
}

void ForkCleaner::Advance() {
  const double start = MonotonicSeconds();
  const std::map<pid_t, std::vector<pid_t>> families = forks_.ChildrenToClear(start);
  for (const auto& [pid, children] : families) {
    // The probes of one that has lost them have come off its children too.
    ProbedProcess* parent = periods_.ProbesOf(pid);
    const double began = MonotonicSeconds();
    const bool is_cleared = parent == nullptr || parent->ClearChildren().ok();
    if (parent != nullptr) scheduler_.Charge(pid, MonotonicSeconds() - began);
    for (const pid_t child : children) {
      std::optional<double> cpu_seconds;
      if (const auto cpu_ns = ReadCpuTime(child); cpu_ns && is_cleared)
        cpu_seconds = static_cast<double>(*cpu_ns) / 1e9;
      forks_.NoteCleared(child, cpu_seconds, MonotonicSeconds());
    }
    periods_.RunActions();
  }
  if (!families.empty()) forks_.NoteClearingDone(start, MonotonicSeconds());
}

}  // namespace mlbpf
