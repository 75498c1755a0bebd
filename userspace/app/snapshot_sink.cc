#include "app/snapshot_sink.h"

#include <optional>
#include <utility>
#include <vector>

#include "model/block.h"

namespace mlbpf {

std::shared_ptr<const Snapshot> Delivery::Share() {
  std::vector<std::optional<std::vector<Block>>> blocks;
  for (Process& process : snapshot->processes) {
    // Another thread may be reading one that has been shared before, and so has none.
    blocks.push_back(process.blocks ? std::exchange(process.blocks, std::nullopt) : std::nullopt);
    if (reason != SnapshotReason::kFinal && !process.freed_blocks.empty())
      process.freed_blocks = {};
  }
  if (reason != SnapshotReason::kFinal) return snapshot;
  // There may be millions of blocks, so they are never copied.
  auto copy = std::make_shared<const Snapshot>(*snapshot);
  for (size_t i = 0; i < blocks.size(); ++i) snapshot->processes[i].blocks = std::move(blocks[i]);
  return copy;
}

}  // namespace mlbpf
