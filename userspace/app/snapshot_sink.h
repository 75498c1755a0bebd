// Where a Runner sends its snapshots: a history, a log, a report, or the buffer of an agent.
#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "model/snapshot.h"

namespace mlbpf {

enum class SnapshotReason {
  kScheduled,  // By the interval, by SIGUSR1, or because something has happened.
  kForClients,
  kFinal,
};

// A snapshot on its way through the sinks, in their order.
struct Delivery {
  std::shared_ptr<Snapshot> snapshot;
  SnapshotReason reason{};
  // The first sink stores the snapshot and numbers it. This is why it could not.
  absl::Status saved;

  // Gives the snapshot without its single blocks, for a sink that keeps it. Unless it is the final
  // one, later sinks do not get those blocks either.
  std::shared_ptr<const Snapshot> Share();
};

class SnapshotSink {
 public:
  virtual ~SnapshotSink() = default;

  // Refuses a name that a new snapshot could not have.
  virtual absl::Status CheckName(const std::string&) { return absl::OkStatus(); }
  virtual void Take(Delivery& delivery) = 0;
};

}  // namespace mlbpf
