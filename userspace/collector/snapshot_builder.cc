#include "collector/snapshot_builder.h"

#include "absl/time/clock.h"
#include "analysis/suppressions.h"
#include "base/clock.h"
#include "model/block.h"
#include "model/site.h"
#include "probes/options.h"
#include "proc/system_stats.h"

namespace mlbpf {

absl::Status SnapshotBuilder::StartMachineHeaps() {
  const ProbeOptions& options = context_.options.probes;
  for (const HeapKind& kind : HeapKinds()) {
    if (!options.machine_heaps.contains(kind.name)) continue;
    ASSIGN_OR_RETURN(machine_heaps_.emplace_back(), kind.make_for_machine(options));
  }
  return absl::OkStatus();
}

// The counts of the probes start from zero again, so only the kernel's figures go on.
void SnapshotBuilder::Recall(Snapshot earlier) {
  for (Process& process : earlier.processes) {
    process.sites.clear();
    process.totals = {};
  }
  growth_.Observe(earlier);
}

void SnapshotBuilder::Complete(Snapshot& snapshot) {
  snapshot.number = ++snapshots_;
  snapshot.time = absl::Now();
  snapshot.monotonic_ns = MonotonicNanos();
  snapshot.boot_id = boot_id_;
  snapshot.trace_id = trace_id_;
  AddSystemStats(snapshot);
  for (const auto& heap : machine_heaps_) {
    std::vector<Block> blocks;
    heap->AddSites({}, snapshot.processes.emplace_back(), blocks);
  }
  growth_.Observe(snapshot);
  context_.stacks.Name(context_.timeouts.snapshot);
  const Suppressions& suppressions = context_.options.suppressions;
  for (Process& process : snapshot.processes) {
    // A rule may yet match a name that is missing.
    for (Site& site : process.sites) {
      site.uncertain |= !suppressions.empty() && Losses(site).blocks > 0 &&
                        context_.background_symbolizer.IsUnfinished(*site.stack);
    }
    context_.background_symbolizer.CopyUnfinishedStacks(process);
    suppressions.Apply(process);
  }
}

}  // namespace mlbpf
