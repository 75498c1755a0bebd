// Says when probes may go on an executable's own code, in a process that mlbpf does not hold.
//
// Some programs copy their code to huge pages soon after they start. The kernel knows nothing of a
// breakpoint in the copy, so the first thread to reach one dies of SIGTRAP.
#pragma once

#include <set>

#include "target/object_file.h"

namespace mlbpf {

class ExecutableGuard {
 public:
  // A program's own code is left alone until it has run for this long.
  double delay_seconds() const { return delay_seconds_; }
  void set_delay_seconds(double seconds) { delay_seconds_ = seconds; }

  void NoteMoved(const ObjectFile& executable) { moved_.insert(executable.identity()); }
  // Whether any process of this file has been seen to move its code.
  bool HasMoved(const ObjectFile& executable) const {
    return moved_.contains(executable.identity());
  }
  // A process of this file has died of SIGTRAP while it carried probes.
  void NoteFatalTrap(const ObjectFile& executable) { trapped_.insert(executable.identity()); }
  bool HasTrapped(const ObjectFile& executable) const {
    return trapped_.contains(executable.identity());
  }
  // Looks at all processes that run this file now.
  void LookForMoves(const ObjectFile& executable);

 private:
  double delay_seconds_ = 1;
  std::set<FileIdentity> moved_;
  std::set<FileIdentity> trapped_;
};

}  // namespace mlbpf
