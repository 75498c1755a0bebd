// How much monitoring the whole machine may cost, and which processes are treated specially.
#pragma once

#include <optional>

#include "absl/time/time.h"
#include "budget/action.h"
#include "proc/selection.h"

namespace mlbpf {

// A shell often ends by an exec, and its probes take time to come off. The next program would start
// with them, and die if it translates or copies code.
inline bool IsShell(const ProcessDir& process) {
  static const Selection kShells = {.names = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"}};
  return kShells.Matches(process);
}

struct MonitorPolicy {
  double budget = 0.02;  // The share of a process's time that its traps may take.
  absl::Duration min_age = absl::Seconds(1);
  std::optional<int> max_probed;  // By default it follows from how probes are attached.
  // Pinning beats excluding, which beats including. With nothing included, everything is.
  Selection include;
  Selection exclude;
  Selection pin;

  ProbeRule RuleFor(const ProcessDir& process) const {
    if (pin.Matches(process)) return ProbeRule::kPinned;
    const bool left_out = exclude.Matches(process) ||
                          (include.IsOpen() ? !include.Matches(process) : IsShell(process));
    return left_out ? ProbeRule::kExcluded : ProbeRule::kBudgeted;
  }
};

}  // namespace mlbpf
