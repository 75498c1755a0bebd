#include "analysis/process_summary.h"

#include <utility>

#include "analysis/inventories.h"
#include "analysis/summary.h"
#include "model/growth.h"

namespace mlbpf {

ProcessSummary Summarize(const Process& process) {
  ProcessSummary summary = {OutcomeOf(process)};
  if (!process.ended) summary.rss_bytes = process.os.rss_bytes;
  if (process.coverage != Coverage::kCounters) summary.live = process.held();
  if (process.scanned) summary.lost_bytes = summary.outcome.lost.bytes;
  if (process.is_inspected() && process.inventory->scanned) {
    summary.live = LiveIn(*process.inventory);
    summary.lost_bytes = summary.outcome.lost.bytes;
  }
  if (process.growth.trend != Trend::kUnknown)
    summary.growth_per_second = process.growth.bytes_per_second;
  const auto rank = [](const Site& site) {
    return std::pair(LostAt(site).bytes, site.growth_per_second);
  };
  for (const Site& site : process.sites) {
    if (LostAt(site).blocks == 0 && !site.growing) continue;
    if (summary.worst_site == nullptr || rank(site) > rank(*summary.worst_site))
      summary.worst_site = &site;
  }
  return summary;
}

}  // namespace mlbpf
