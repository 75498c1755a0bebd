#include "analysis/process_summary.h"

#include <cstdint>
#include <utility>

#include "analysis/inventories.h"
#include "analysis/summary.h"
#include "model/block.h"
#include "model/growth.h"
#include "model/inventory.h"

namespace mlbpf {

ProcessSummary Summarize(const Process& process) {
  ProcessSummary summary = {OutcomeOf(process)};
  if (!process.ended) summary.rss_bytes = process.os.rss_bytes;
  if (process.coverage != Coverage::kCounters) summary.live = process.held();
  if (process.scanned) summary.lost_bytes = summary.outcome.lost.bytes;
  if ((process.is_inspected() && process.inventory->scanned) || process.has_budgeted_walk()) {
    if (process.coverage >= Coverage::kSampled) summary.live = LiveIn(*process.inventory);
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
  int64_t most = summary.worst_site == nullptr ? 0 : LostAt(*summary.worst_site).bytes;
  for (size_t i = 0; process.has_budgeted_walk() && i < process.inventory->groups.size(); ++i) {
    const BlockGroup& group = process.inventory->groups[i];
    if (group.sites.empty() || group.sites[0].site == kHiddenSite ||
        UntracedLossIn(group).bytes <= most)
      continue;
    most = UntracedLossIn(group).bytes;
    summary.worst_site = &process.site(group.sites[0].site);
  }
  return summary;
}

}  // namespace mlbpf
