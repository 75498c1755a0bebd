#include "analysis/block_filter.h"

#include <vector>

namespace mlbpf {
namespace {

void Recount(Process& process) {
  process.totals.live = {};
  for (Site& site : process.sites) {
    site.live = {};
    if (site.verdicts) site.verdicts = Verdicts{};
    // A block does not say who owns it, so indirect losses now stand by themselves.
    site.owned_losses.clear();
  }
  for (const Block& block : *process.blocks) {
    Site& site = process.site(block.site);
    const Amount amount{1, static_cast<int64_t>(block.size)};
    site.live += amount;
    if (site.heap == kMallocHeap) process.totals.live += amount;
    if (site.verdicts && block.verdict != Verdict::kUnjudged) {
      (*site.verdicts)[block.verdict] += amount;
    }
  }
}

}  // namespace

Snapshot FilterBlocks(Snapshot snapshot, const BlockFilter& filter) {
  for (Process& process : snapshot.processes) {
    if (!process.blocks) continue;
    std::erase_if(*process.blocks, [&](const Block& block) {
      if (block.site == kHiddenSite || AgeOf(block, snapshot) < filter.older) return true;
      return process.site(block.site).heap == kMallocHeap &&
             (block.size < filter.min_size || block.size > filter.max_size);
    });
    Recount(process);
  }
  return snapshot;
}

absl::Duration AgeOf(const Block& block, const Snapshot& snapshot) {
  // A running process goes on allocating while its blocks are read.
  if (block.born_ns > snapshot.monotonic_ns) return absl::ZeroDuration();
  return absl::Nanoseconds(snapshot.monotonic_ns - block.born_ns);
}

}  // namespace mlbpf
