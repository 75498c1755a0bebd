// Adds to a list of processes all else that a snapshot holds: its number and time, the machine's
// stats, growth, the names of frames, and what the suppressions match.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "analysis/growth.h"
#include "base/random_id.h"
#include "base/status.h"
#include "collector/context.h"
#include "heaps/heap.h"
#include "model/snapshot.h"
#include "proc/stat_file.h"

namespace mlbpf {

class SnapshotBuilder {
 public:
  explicit SnapshotBuilder(CollectorContext& context) : context_(context) {}

  // Starts tracing the heaps that belong to no process.
  absl::Status StartMachineHeaps();
  // `snapshot` has its processes. Snapshots must come in their order.
  void Complete(Snapshot& snapshot);
  // Lets the trends go on from a snapshot of an earlier trace, whose processes have today's keys.
  // They come oldest first, and before any new one.
  void Recall(Snapshot earlier);

 private:
  CollectorContext& context_;
  std::vector<std::unique_ptr<Heap>> machine_heaps_;
  const std::string boot_id_ = ReadBootId().value_or("");
  const uint64_t trace_id_ = NewRandomId();
  int64_t snapshots_ = 0;
  GrowthTracker growth_;
};

}  // namespace mlbpf
