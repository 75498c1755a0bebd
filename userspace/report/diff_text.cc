#include "report/diff_text.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/units.h"
#include "model/words.h"
#include "report/growth_text.h"
#include "report/printable.h"
#include "report/ranking.h"
#include "report/stack_text.h"
#include "report/text.h"

namespace mlbpf {
namespace {

using absl::StrAppend;
using absl::StrCat;

std::string Label(const SnapshotSummary& snapshot) {
  if (snapshot.number == 0) return " (not saved)";
  return StrCat(" ", snapshot.number,
                snapshot.name.empty() ? "" : " (" + Printable(snapshot.name) + ")");
}

std::string LocalTime(absl::Time time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", time, absl::LocalTimeZone());
}

std::string Heading(const Diff& diff) {
  const std::string heading =
      StrCat("Snapshot", Label(diff.after), " at ", LocalTime(diff.after.time));
  if (diff.before.time == absl::Time()) return heading + ", since the start\n";
  const absl::Duration span = diff.after.time - diff.before.time;
  return StrCat(heading, ", ", FormatTimeSpan(absl::AbsDuration(span)),
                span < absl::ZeroDuration() ? " before" : " after", " snapshot", Label(diff.before),
                "\n");
}

// Empty if none of them moved.
std::string FigureChanges(const ProcessFigures& os) {
  std::vector<std::string> parts;
  for (const auto& [name, bytes] : {std::pair("resident", os.rss_bytes),
                                    {"anonymous", os.anon_bytes},
                                    {"shared", os.shared_bytes},
                                    {"swap", os.swap_bytes},
                                    {"virtual", os.vm_bytes}}) {
    if (bytes != 0) parts.push_back(StrCat(name, " ", FormatSizeChange(bytes)));
  }
  for (const auto& [noun, count] : {std::pair("thread", os.threads), {"descriptor", os.fds}}) {
    if (count != 0) parts.push_back((count > 0 ? "+" : "") + FormatCount(count, noun));
  }
  return absl::StrJoin(parts, ", ");
}

std::string SiteChange(const Site& site, const ReportOptions& options) {
  const Amount lost = LostAt(site);
  const int64_t direction = site.live.bytes != 0 ? site.live.bytes : site.live.blocks;
  const char* label = lost.blocks > 0 ? "LEAKED" : direction < 0 ? "SHRANK" : "GREW";
  if (lost.blocks < 0 && direction == 0) label = "MENDED";
  std::string text =
      StrCat("\n", label, "  ", site.estimated ? "about " : "",
             DescribeAmount(site.heap, site.live, /*sign=*/true), HeapSuffix(site.heap));
  if (lost != Amount{}) StrAppend(&text, ", lost ", DescribeAmount(site.heap, lost, /*sign=*/true));
  return StrCat(text, GrowthSuffix(site), site.uncertain ? " (uncertain)" : "", "\n",
                RenderStack(*site.stack, "  ", options.all));
}

// Gains first and then losses, each from the largest, each heap apart.
std::string SiteChanges(const Process& change, const ReportOptions& options) {
  std::map<std::pair<std::string, bool>, std::vector<const Site*>> lists;
  for (const Share& share : RankedSites(change, options.sort)) {
    const Site& site = change.site(share.site);
    if (site.live == Amount{} && LostAt(site) == Amount{}) continue;
    const bool shrank = (options.sort == SortOrder::kSize ? site.live.bytes : site.live.blocks) < 0;
    lists[{site.heap == kMallocHeap ? "" : site.heap, shrank}].push_back(&site);
  }
  std::string text;
  for (auto& [key, sites] : lists) {
    if (key.second) std::ranges::reverse(sites);
    const size_t shown = std::min(sites.size(), options.sites_shown());
    for (const Site* site : std::span(sites).first(shown)) text += SiteChange(*site, options);
    if (shown == sites.size()) continue;
    Amount rest;
    for (const Site* site : std::span(sites).subspan(shown)) rest += site->live;
    StrAppend(&text, "\nAlso ", DescribeAmount(sites[0]->heap, rest, /*sign=*/true),
              HeapSuffix(sites[0]->heap), " at ", FormatCount(sites.size() - shown, "more site"),
              ". See them with: --all\n");
  }
  return text;
}

// Empty if there is nothing to tell.
std::string ProcessChange(const Process& change, Presence presence, const ReportOptions& options) {
  const bool traced = change.coverage != Coverage::kCounters;
  const std::string figures = FigureChanges(change.os);
  std::string body = figures.empty() ? "" : "  " + figures + "\n";
  if (change.growth.growing()) body += "\n" + RenderGrowth(change.growth);
  for (const Finding& error : change.errors) {
    if (error.count > 0) body += "\n" + RenderFinding(change, error);
  }
  if (traced) body += SiteChanges(change, options);
  const bool doubtful = traced && !change.coverage_reason.empty();
  if (body.empty() && presence == Presence::kBoth && !doubtful) return "";

  constexpr const char* kPresence[] = {"", ", new", ", gone"};
  std::string text = StrCat(
      "\n", ProcessTitle(change), ", ", NameOf(change.coverage),
      kPresence[static_cast<int>(presence)], ": ",
      traced ? "live " + DescribeAmount(kMallocHeap, change.totals.live, true) : "not traced",
      "\n");
  if (!change.coverage_reason.empty()) {
    StrAppend(&text, "  Coverage: ", Printable(change.coverage_reason), "\n");
  }
  return text + body;
}

std::string Remarks(const SnapshotSummary& snapshot) {
  std::vector<std::string> remarks;
  if (!snapshot.name.empty()) remarks.push_back("@" + Printable(snapshot.name));
  if (snapshot.final) remarks.emplace_back("final");
  if (snapshot.errors > 0) remarks.push_back(FormatCount(snapshot.errors, "error"));
  if (snapshot.growing > 0) remarks.push_back(FormatCount(snapshot.growing) + " growing");
  if (snapshot.untraced > 0) remarks.push_back(FormatCount(snapshot.untraced) + " not traced");
  if (snapshot.dropped_events > 0) {
    remarks.push_back(FormatCount(snapshot.dropped_events, "event") + " dropped");
  }
  return absl::StrJoin(remarks, ", ");
}

}  // namespace

std::string RenderDiff(const Diff& diff, const ReportOptions& options) {
  std::string text = Heading(diff);
  const std::vector<Process>& processes = diff.change.processes;
  std::vector<size_t> order(processes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) {
    return std::pair(processes[i].totals.live.bytes, processes[i].os.rss_bytes);
  });
  int64_t unchanged = 0;
  int64_t untraced = 0;
  for (const size_t i : order) {
    const std::string change = ProcessChange(processes[i], diff.presence[i], options);
    text += change;
    unchanged += change.empty();
    untraced += change.empty() && processes[i].coverage == Coverage::kCounters;
  }
  if (unchanged > 0) {
    StrAppend(&text, "\nNo change in ", FormatCount(unchanged, "process"),
              untraced > 0 ? StrCat(" (", untraced, " not traced)") : "", ".\n");
  }
  return text + RenderMachineGrowth(diff.change.machine);
}

std::string RenderHistory(std::span<const SnapshotSummary> snapshots) {
  const auto row = [](const auto&... cells) {
    std::string line =
        absl::StrFormat("%6s  %-19s  %9s  %11s  %12s  %11s  %11s  %11s  %s", cells...);
    return line.erase(line.find_last_not_of(' ') + 1) + "\n";
  };
  std::string text =
      row("number", "time", "processes", "live", "change", "blocks", "lost", "resident", "");
  const SnapshotSummary* previous = nullptr;
  for (const SnapshotSummary& snapshot : snapshots) {
    text += row(StrCat(snapshot.number), LocalTime(snapshot.time), FormatCount(snapshot.processes),
                FormatSize(snapshot.live.bytes),
                previous ? FormatSizeChange(snapshot.live.bytes - previous->live.bytes) : "",
                FormatCount(snapshot.live.blocks),
                snapshot.lost_bytes ? FormatSize(*snapshot.lost_bytes) : "-",
                FormatSize(snapshot.rss_bytes), Remarks(snapshot));
    previous = &snapshot;
  }
  return text;
}

std::string RenderWhatGrows(const Snapshot& snapshot) {
  std::string text;
  for (const Process& process : snapshot.processes) {
    if (!process.growth.growing()) continue;
    StrAppend(&text, "\n", ProcessTitle(process), ":\n", RenderGrowth(process.growth));
    for (const Share& share : RankedSites(process, SortOrder::kSize)) {
      const Site& site = process.site(share.site);
      if (site.growing) StrAppend(&text, "  ", Headline(*site.stack), GrowthSuffix(site), "\n");
    }
  }
  return text + RenderMachineGrowth(snapshot.machine);
}

}  // namespace mlbpf
