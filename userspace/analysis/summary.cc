#include "analysis/summary.h"

#include "analysis/inventories.h"

namespace mlbpf {

SnapshotSummary Summarize(const Snapshot& snapshot) {
  SnapshotSummary summary{.number = snapshot.number, .name = snapshot.name, .time = snapshot.time};
  summary.missed = snapshot.origin.value_or(Origin()).missed;
  for (const Process& process : snapshot.processes) {
    ++summary.processes;
    summary.live += process.totals.live;
    summary.rss_bytes += process.os.rss_bytes;
    summary.dropped_events += process.dropped_events;
    summary.untraced += process.coverage == Coverage::kCounters;
    summary.growing += process.growth.growing();
    for (const MemoryError& error : process.errors) summary.errors += error.count;
    if (process.is_inspected() && process.inventory->scanned) {
      --summary.untraced;
      summary.live += LiveIn(*process.inventory);
      summary.lost_bytes = summary.lost_bytes.value_or(0);
      for (const BlockGroup& group : process.inventory->groups)
        *summary.lost_bytes += LostIn(group).bytes;
    }
    if (process.has_budgeted_walk()) {
      const Inventory& inventory = *process.inventory;
      summary.lost_bytes = summary.lost_bytes.value_or(0) +
                           (HasOnlyMinorLoss(inventory) ? 0 : UntracedLossIn(inventory).bytes);
    }
    if (!process.scanned) continue;
    summary.lost_bytes = summary.lost_bytes.value_or(0);
    for (const Site& site : process.sites) *summary.lost_bytes += LostAt(site).bytes;
  }
  return summary;
}

Amount LostAt(const Site& site) { return site.suppressed_by.empty() ? LossesIn(site) : Amount(); }

}  // namespace mlbpf
