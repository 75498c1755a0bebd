#include "report/diff_text.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/inventories.h"
#include "analysis/outcome.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "report/cache_text.h"
#include "report/growth_text.h"
#include "report/history_text.h"
#include "report/inventory_text.h"
#include "report/memory_error_text.h"
#include "report/options.h"
#include "report/quiet_processes.h"
#include "report/ranking.h"
#include "report/stack_text.h"
#include "report/story_text.h"

namespace mlbpf {
namespace {

using absl::StrAppend;
using absl::StrCat;

// Of a diff of many processes.
constexpr size_t kProcessesShown = 10;
constexpr size_t kBriefProcessesShown = 5;
constexpr size_t kBriefLinesShown = 3;
constexpr int64_t kNotableLive = 64 << 10;
constexpr int64_t kNotableResident = 4 << 20;

std::string Label(const SnapshotSummary& snapshot) {
  if (snapshot.number == 0) return " (not saved)";
  return StrCat(" ", snapshot.number,
                snapshot.name.empty() ? "" : " (" + Printable(snapshot.name) + ")");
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
std::string FigureChanges(const ProcessStats& os) {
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

// "GREW  +1.0 KiB in +2 blocks"
std::string SiteChange(const Process& change, const Site& site) {
  const Amount lost = LostAt(site);
  const int64_t direction = site.live.bytes != 0 ? site.live.bytes : site.live.blocks;
  const char* label = lost.blocks > 0 ? "LEAKED" : direction < 0 ? "SHRANK" : "GREW";
  if (lost.blocks < 0 && direction == 0) label = "FIXED";
  std::string text = StrCat(label, "  ", About(change, site),
                            DescribeAmount(site, site.live, /*sign=*/true), HeapSuffix(site.heap));
  if (lost == site.live && lost.blocks > 0) {
    text += ", all lost";
  } else if (lost != Amount{}) {
    StrAppend(&text, ", lost ", DescribeAmount(site, lost, /*sign=*/true));
  }
  return StrCat(text, GrowthSuffix(site), site.uncertain ? " (uncertain)" : "");
}

bool Moved(const Site& site) { return site.live != Amount{} || LostAt(site) != Amount{}; }

// Gains first and then losses, each from the largest, each heap apart.
std::string SiteChanges(const Process& change, const ReportOptions& options) {
  std::map<std::pair<std::string, bool>, std::vector<const Site*>> lists;
  for (const RankedSite& share : RankedSites(change, options.sort)) {
    const Site& site = change.site(share.site);
    if (!Moved(site)) continue;
    const bool shrank = (options.sort == SortOrder::kSize ? site.live.bytes : site.live.blocks) < 0;
    lists[{site.heap == kMallocHeap ? "" : site.heap, shrank}].push_back(&site);
  }
  std::string text;
  for (auto& [key, sites] : lists) {
    if (key.second) std::ranges::reverse(sites);
    const size_t shown = std::min(sites.size(), options.sites_shown());
    for (const Site* site : std::span(sites).first(shown)) {
      StrAppend(&text, "\n", SiteChange(change, *site), "\n", RenderOrigin(*site),
                RenderStack(*site->stack, "  ", options));
    }
    if (shown == sites.size()) continue;
    Amount rest;
    for (const Site* site : std::span(sites).subspan(shown)) rest += site->live;
    StrAppend(&text, "\nAlso ", About(change), DescribeAmount(*sites[0], rest, /*sign=*/true),
              HeapSuffix(sites[0]->heap), " at ", FormatCount(sites.size() - shown, "more site"),
              ". See them with: --all\n");
  }
  return text + RenderCaches(change, options.sites_shown(), /*sign=*/true);
}

// One process of a diff.
struct ProcessChange {
  const Process& change;
  Presence presence;
  Outcome outcome = OutcomeOf(change);

  bool traced() const { return change.coverage != Coverage::kCounters; }
  bool problems() const {
    return outcome.has_findings() || outcome.has_doubts() || outcome.growing;
  }
  bool sites_moved() const { return traced() && std::ranges::any_of(change.sites, Moved); }
  bool groups_moved() const { return change.is_inspected() && !change.inventory->groups.empty(); }
  bool has_story() const { return !StoryOf(change).empty(); }
  bool moved() const {
    return problems() || has_story() || presence != Presence::kBoth || sites_moved() ||
           groups_moved() || !FigureChanges(change.os).empty();
  }
  bool gained_much() const {
    return (traced() && change.held().bytes >= kNotableLive) || has_story() ||
           change.os.rss_bytes >= kNotableResident;
  }
  // The higher comes first.
  auto rank() const {
    return std::tuple(outcome.out_of_memory, outcome.has_findings(), problems(),
                      traced() ? change.held().bytes : change.os.rss_bytes);
  }

  std::string Title() const {
    constexpr const char* kPresence[] = {"", ", new", ", gone"};
    const std::string live =
        StrCat("live ", About(change), DescribeAmount(kMallocHeap, change.held(), true));
    return StrCat(ProcessTitle(change), ", ", NameOf(change.coverage),
                  kPresence[static_cast<int>(presence)],
                  change.ended && presence != Presence::kGone ? ", ended: " : ": ",
                  change.out_of_memory ? "killed by the kernel for lack of memory; " : "",
                  traced() ? live
                  : change.is_inspected() && change.inventory->scanned
                      ? "live " + DescribeAmount(kMallocHeap, LiveIn(*change.inventory), true)
                      : "not traced");
  }
};

std::string InFull(const ProcessChange& process, const ReportOptions& options) {
  const Process& change = process.change;
  std::string text = "\n" + process.Title() + "\n";
  if (!change.coverage_reason.empty() && !change.is_inspected()) {
    StrAppend(&text, "  Coverage: ", Printable(change.coverage_reason), "\n");
  }
  const std::string stats = FigureChanges(change.os);
  if (!stats.empty()) StrAppend(&text, "  ", stats, "\n");
  if (change.inventory) text += RenderInventoryChange(*change.inventory, options);
  if (const std::string story = RenderStory(change); !story.empty()) text += "\n" + story;
  if (change.growth.growing()) text += "\n" + RenderGrowth(change.growth);
  for (const MemoryError& error : change.errors) {
    if (error.count > 0) text += "\n" + RenderMemoryError(change, error);
  }
  return process.traced() ? text + SiteChanges(change, options) : text;
}

// A line, and a few more for its new errors and the sites that gained most.
std::string InBrief(const ProcessChange& process) {
  const Process& change = process.change;
  std::string text = process.Title();
  if (change.os.rss_bytes != 0) text += ", resident " + FormatSizeChange(change.os.rss_bytes);
  if (change.growth.growing()) text += "; " + SummarizeGrowth(change.growth);
  if (change.dropped_events > 0)
    text += "; " + FormatCount(change.dropped_events, "event") + " dropped";
  std::vector<std::string> lines;
  for (const MemoryError& error : change.errors) {
    if (error.count <= 0) continue;
    lines.push_back(StrCat(FindingLabel(error), "  ", FormatCount(error.count, "time"), ", in ",
                           Headline(error.lead()), error.uncertain ? " (uncertain)" : ""));
  }
  std::vector<RankedSite> sites = RankedSites(change, SortOrder::kSize);
  const auto leaked = [&](const RankedSite& share) {
    return LostAt(change.site(share.site)).blocks > 0;
  };
  std::stable_partition(sites.begin(), sites.end(), leaked);
  for (const RankedSite& share : sites) {
    if (!process.traced() || lines.size() >= kBriefLinesShown) break;
    if (share.amount.bytes <= 0 && !leaked(share)) continue;
    const Site& site = change.site(share.site);
    lines.push_back(StrCat(SiteChange(change, site), ", from ", Headline(*site.stack)));
  }
  lines.resize(std::min(lines.size(), kBriefLinesShown));
  for (const std::string& line : lines) StrAppend(&text, "\n  ", line);
  return text + "\n" + RenderStory(change, "  ");
}

// "12 processes (9 not traced, 2 new)"
std::string CountProcesses(std::span<const ProcessChange> processes) {
  std::vector<std::string> parts;
  const auto add = [&](const char* state, auto applies) {
    const int64_t count = std::ranges::count_if(processes, applies);
    if (count > 0) parts.push_back(StrCat(FormatCount(count), " ", state));
  };
  add("with problems", &ProcessChange::problems);
  add("not traced",
      [](const ProcessChange& one) { return !one.traced() && !one.change.is_inspected(); });
  add("only sampled",
      [](const ProcessChange& one) { return one.change.coverage == Coverage::kSampled; });
  add("with dropped events",
      [](const ProcessChange& one) { return one.change.dropped_events != 0; });
  add("new", [](const ProcessChange& one) { return one.presence == Presence::kNew; });
  add("gone", [](const ProcessChange& one) { return one.presence == Presence::kGone; });
  return FormatCount(std::ssize(processes), "process") +
         (parts.empty() ? "" : " (" + absl::StrJoin(parts, ", ") + ")");
}

std::string OtherChanges(std::span<const ProcessChange> processes) {
  int64_t live = 0;
  int64_t resident = 0;
  for (const ProcessChange& process : processes) {
    if (process.traced()) live += process.change.held().bytes;
    resident += process.change.os.rss_bytes;
  }
  return StrCat("Other changes in ", CountProcesses(processes), ": ",
                live != 0 ? "live " + FormatSizeChange(live) + ", " : "", "resident ",
                FormatSizeChange(resident), ". See them with: --all\n");
}

std::string Changes(const Diff& diff, const ReportOptions& options, bool interval) {
  std::vector<std::pair<decltype(std::declval<ProcessChange>().rank()), size_t>> order;
  const auto at = [&](size_t i) {
    return ProcessChange{diff.change.processes[i], diff.presence[i]};
  };
  for (size_t i = 0; i < diff.presence.size(); ++i) order.emplace_back(at(i).rank(), i);
  std::ranges::stable_sort(order, std::greater(), [](const auto& entry) { return entry.first; });

  const bool fold = order.size() > kFewProcesses && !options.all;
  const bool brief = fold && interval;
  std::string text = Heading(diff);
  size_t shown = 0;
  std::vector<ProcessChange> others, unchanged;
  for (const auto& [rank, index] : order) {
    const ProcessChange process = at(index);
    // Where counts may be wrong, that none moved is not worth much.
    const bool doubtful = process.traced() && !process.change.coverage_reason.empty();
    const bool large = process.gained_much();
    if (!process.moved() && (fold || !doubtful)) {
      unchanged.push_back(process);
    } else if (brief && shown < kBriefProcessesShown && (process.problems() || large)) {
      text += InBrief(process);
      ++shown;
    } else if (!brief && (!fold || process.problems() ||
                          (shown < kProcessesShown &&
                           (process.sites_moved() || process.groups_moved() || large)))) {
      text += InFull(process, options);
      ++shown;
    } else {
      others.push_back(process);
    }
  }
  if (!brief && shown < order.size()) text += "\n";
  if (!others.empty()) text += OtherChanges(others);
  if (!unchanged.empty()) StrAppend(&text, "No change in ", CountProcesses(unchanged), ".\n");
  if (fold && diff.after.dropped_events > 0) {
    StrAppend(&text, "WARNING: ", FormatCount(diff.after.dropped_events, "event"),
              " dropped so far, so counts may be wrong.\n");
  }
  const Machine& machine = diff.change.machine;
  if (!brief) return text + RenderMachineGrowth(machine);
  if (!machine.growth.growing()) return text;
  return StrCat(text, "The whole machine: ", SummarizeGrowth(machine.growth), "\n");
}

}  // namespace

std::string RenderDiff(const Diff& diff, const ReportOptions& options) {
  return Changes(diff, options, /*interval=*/false);
}

std::string RenderInterval(const Diff& diff, const ReportOptions& options) {
  return Changes(diff, options, /*interval=*/true);
}

}  // namespace mlbpf
