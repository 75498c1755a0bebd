#include "analysis/summary.h"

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
    summary.errors += ErrorsIn(process);
    if (process.scanned) summary.lost_bytes = summary.lost_bytes.value_or(0) + LostBytesIn(process);
  }
  return summary;
}

Amount LostAt(const Site& site) {
  if (!site.verdicts || !site.suppressed_by.empty()) return {};
  Amount lost = (*site.verdicts)[Verdict::kDefinitelyLost];
  return lost += (*site.verdicts)[Verdict::kIndirectlyLost];
}

int64_t LostBytesIn(const Process& process) {
  int64_t bytes = 0;
  for (const Site& site : process.sites) bytes += LostAt(site).bytes;
  return bytes;
}

int64_t ErrorsIn(const Process& process) {
  int64_t count = 0;
  for (const Finding& error : process.errors) count += error.count;
  return count;
}

}  // namespace mlbpf
