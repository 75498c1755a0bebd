// Keeps the children of probed processes from paying for their parents' probes.
//
// A forked child inherits breakpoints, and nothing counts its traps. The kernel takes a perf uprobe
// out of such a child at its first trap, but leaves those of uprobe_multi. So those are cleared as
// soon as it is plain that the child is not about to exec. That takes milliseconds, and a parent
// whose child was at work meanwhile loses its probes.
#pragma once

#include <map>

#include "session/rationer.h"

namespace mlbpf {

class ForkGuard {
 public:
  ForkGuard(Stints& stints, Rationer& rationer, Subjects& subjects, LinkMethod method)
      : stints_(stints), rationer_(rationer), subjects_(subjects), method_(method) {}

  // Takes every fork, exec and exit.
  void Note(const ProcessChange& change);
  void Advance();
  // How soon Advance must be called again.
  absl::Duration Patience() const;

 private:
  struct Child {
    pid_t parent = 0;  // Or the earlier ancestor whose breakpoints it has.
    double forked = 0;
  };

  // Null unless it still has probes.
  Subject* ProbedParent(pid_t pid);
  void ChargeForChild(pid_t parent, double seconds);

  Stints& stints_;
  Rationer& rationer_;
  Subjects& subjects_;
  const LinkMethod method_;
  std::map<pid_t, Child> children_;  // Those that still have breakpoints.
  double next_clearing_ = 0;
};

}  // namespace mlbpf
