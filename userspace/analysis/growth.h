// Follows a trace and says what is growing, how fast, where, and how long that can go on.
//
//   GrowthTracker tracker;      // One for each trace.
//   tracker.Observe(snapshot);  // Every snapshot, in order, before anyone else sees it.
#pragma once

#include <map>
#include <memory>

#include "model/snapshot.h"

namespace mlbpf {

class GrowthTracker {
 public:
  GrowthTracker();
  ~GrowthTracker();

  // Sets the growth of the sites, the processes and the machine, and the peaks that the kernel does
  // not keep. A process that has ended keeps the trend it last had; one that is absent is
  // forgotten.
  void Observe(Snapshot& snapshot);

 private:
  class ProcessTrack;
  class MachineTrack;

  std::map<ProcessKey, std::unique_ptr<ProcessTrack>> processes_;
  std::unique_ptr<MachineTrack> machine_;
};

}  // namespace mlbpf
