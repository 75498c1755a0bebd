#include "report/history_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/printable.h"
#include "base/units.h"
#include "report/growth_text.h"
#include "report/ranking.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

using absl::StrAppend;
using absl::StrCat;

std::string Remarks(const SnapshotSummary& snapshot, bool is_restart) {
  std::vector<std::string> remarks;
  if (is_restart) remarks.emplace_back("new trace");
  if (!snapshot.name.empty()) remarks.push_back("@" + Printable(snapshot.name));
  if (snapshot.final) remarks.emplace_back("final");
  if (snapshot.missed > 0)
    remarks.push_back("after a gap of " + FormatCount(snapshot.missed, "snapshot"));
  if (snapshot.errors > 0) remarks.push_back(FormatCount(snapshot.errors, "error"));
  if (snapshot.growing > 0) remarks.push_back(FormatCount(snapshot.growing) + " growing");
  if (snapshot.untraced > 0) remarks.push_back(FormatCount(snapshot.untraced) + " not traced");
  if (snapshot.dropped_events > 0) {
    remarks.push_back(FormatCount(snapshot.dropped_events, "event") + " dropped");
  }
  return absl::StrJoin(remarks, ", ");
}

}  // namespace

std::string LocalTime(absl::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", time, absl::LocalTimeZone());
}

std::string RenderHistory(std::span<const SnapshotSummary> snapshots,
                          const std::set<int64_t>& restarts) {
  const auto row = [](const auto&... cells) {
    std::string line =
        absl::StrFormat("%6s  %-19s  %9s  %11s  %12s  %11s  %11s  %11s  %s", cells...);
    return line.erase(line.find_last_not_of(' ') + 1) + "\n";
  };
  std::string text =
      row("number", "time", "processes", "live", "change", "blocks", "lost", "resident", "");
  const SnapshotSummary* previous = nullptr;
  for (const SnapshotSummary& snapshot : snapshots) {
    const bool is_restart = restarts.contains(snapshot.number);
    if (is_restart) previous = nullptr;
    text += row(StrCat(snapshot.number), LocalTime(snapshot.time), FormatCount(snapshot.processes),
                FormatSize(snapshot.live.bytes),
                previous ? FormatSizeChange(snapshot.live.bytes - previous->live.bytes) : "",
                FormatCount(snapshot.live.blocks),
                snapshot.lost_bytes ? FormatSize(*snapshot.lost_bytes) : "-",
                FormatSize(snapshot.rss_bytes), Remarks(snapshot, is_restart));
    previous = &snapshot;
  }
  return text;
}

std::string RenderWhatGrows(const Snapshot& snapshot) {
  std::string text;
  for (const Process& process : snapshot.processes) {
    if (process.out_of_memory) {
      StrAppend(&text, "\n", ProcessTitle(process), " was killed for lack of memory.\n");
    }
    if (!process.growth.growing()) continue;
    StrAppend(&text, "\n", ProcessTitle(process), ": ", SummarizeGrowth(process.growth), "\n",
              RenderGrowth(process.growth));
    for (const RankedSite& share : RankedSites(process, SortOrder::kSize)) {
      const Site& site = process.site(share.site);
      if (site.growing) StrAppend(&text, "  ", Headline(*site.stack), GrowthSuffix(site), "\n");
    }
  }
  return text + RenderMachineGrowth(snapshot.machine);
}

}  // namespace mlbpf
