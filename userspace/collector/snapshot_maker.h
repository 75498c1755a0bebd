// What the Runner's loop asks of whatever makes its snapshots.
#pragma once

#include "absl/time/time.h"
#include "analysis/suppressions.h"
#include "model/snapshot.h"

namespace mlbpf {

class SnapshotMaker {
 public:
  // It becomes readable when there are events to dispatch. -1 if there never are.
  virtual int event_fd() const { return -1; }
  virtual void DispatchEvents() {}
  // Tells whether events have been dispatched that the driver has yet to take.
  virtual bool HasChanges() const { return false; }
  // Call it about once a second.
  virtual void Tick() = 0;
  virtual bool CoversWholeMachine() const = 0;

  // They apply from the next snapshot on.
  virtual void SetSuppressions(Suppressions rules) = 0;
  // Takes up the trends of a snapshot of an earlier service. Call it oldest first.
  virtual void RecallTrends(Snapshot earlier) = 0;

  // Tells whether a scan that no snapshot waited for has found a new loss since the last call.
  virtual bool TakeNewLoss() = 0;
  // A service keeps its wait for scans and names well within `interval`.
  virtual Snapshot TakeSnapshot(bool with_blocks, absl::Duration interval) = 0;
  // Takes the final snapshot. The probes are off when it returns.
  virtual Snapshot Finish() = 0;

 protected:
  ~SnapshotMaker() = default;
};

}  // namespace mlbpf
