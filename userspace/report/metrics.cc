#include "report/metrics.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "analysis/explanation.h"
#include "analysis/inventories.h"
#include "analysis/outcome.h"
#include "analysis/process_summary.h"
#include "analysis/summary.h"
#include "analysis/urgency.h"
#include "base/printable.h"
#include "model/block.h"
#include "model/enum_names.h"
#include "model/inventory.h"
#include "report/inventory_text.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

constexpr size_t kLongestLabel = 200;
constexpr size_t kMostWorkloadsInMetrics = 200;

// Equal labels must be summed and not repeated, so these are also the keys of the maps below.
std::string Label(const char* name, std::string_view value) {
  const std::string text = Printable(value.substr(0, kLongestLabel));
  return absl::StrCat(name, "=\"", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}}),
                      "\"");
}

// By labels.
using Samples = std::map<std::string, double>;

void AddGauge(std::string& text, const char* name, const char* help, const Samples& samples) {
  absl::StrAppend(&text, "# HELP mlbpf_", name, " ", help, "\n# TYPE mlbpf_", name, " gauge\n");
  for (const auto& [labels, value] : samples) {
    absl::StrAppendFormat(&text, "mlbpf_%s%s %.15g\n", name,
                          labels.empty() ? "" : "{" + labels + "}", value);
  }
}

void AddGauge(std::string& text, const char* name, const char* help, double value) {
  AddGauge(text, name, help, Samples{{"", value}});
}

// Each is led by a comma. The user tells processes apart only where nothing else does.
std::string WorkloadLabels(const Workload& workload) {
  std::string labels;
  const auto add = [&](const char* name, const std::string& value) {
    if (!value.empty()) absl::StrAppend(&labels, ",", Label(name, value));
  };
  if (workload.container) {
    add("container", workload.container->label());
    add("pod", workload.container->pod);
    add("namespace", workload.container->pod_namespace);
  } else {
    add("unit", workload.service());
  }
  if (labels.empty() && workload.user != "root") add("user", workload.user);
  return labels;
}

// The labels of each process. A name is as high as its worst process, and then its largest.
std::vector<std::string> CommandLabels(const Snapshot& snapshot) {
  using Severity = std::tuple<bool, int64_t, double, int64_t>;
  std::vector<std::pair<std::string, std::string>> wanted;  // The command's, and the workload's.
  std::vector<std::pair<Severity, size_t>> ranked;
  for (const Process& process : snapshot.processes) {
    wanted.emplace_back(Label("command", process.command), WorkloadLabels(process.workload));
    const Outcome outcome = OutcomeOf(process);
    if (process.ended && !outcome.needs_attention()) continue;
    const int64_t lost = process.ended ? 0 : outcome.lost.bytes;
    ranked.emplace_back(Severity(outcome.needs_attention(), lost, process.growth.bytes_per_second,
                                 process.os.rss_bytes),
                        wanted.size() - 1);
  }
  std::ranges::sort(ranked, std::greater());
  std::set<std::string> commands, workloads;
  for (const auto& [severity, position] : ranked) {
    const auto& [command, workload] = wanted[position];
    if (commands.size() < kMostCommandsInMetrics) commands.insert(command);
    if (commands.contains(command) && workloads.size() < kMostWorkloadsInMetrics)
      workloads.insert(command + workload);
  }
  std::vector<std::string> labels;
  for (const auto& [command, workload] : wanted) {
    labels.push_back(workloads.contains(command + workload) ? command + workload
                     : commands.contains(command)           ? command
                                                            : Label("command", "(other)"));
  }
  return labels;
}

Samples LargestSites(const Samples& samples) {
  std::vector<std::pair<std::string, double>> ranked(samples.begin(), samples.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& one) { return one.second; });
  ranked.resize(std::min(ranked.size(), kMostSitesInMetrics));
  return {ranked.begin(), ranked.end()};
}

// What the walks of a budget say.
struct WalkGauges {
  void Add(const Process& process, const std::string& command) {
    const auto site_of = [&](const std::vector<GroupSite>& sites) {
      const bool is_known = !sites.empty() && sites[0].site != kHiddenSite;
      return Label("site", is_known ? Headline(*process.site(sites[0].site).stack) : "");
    };
    const Inventory& inventory = *process.inventory;
    for (const BlockGroup* group : LeakingGroups(inventory)) {
      types[absl::StrCat(command, ",", Label("type", GroupName(*group, 1)), ",",
                         site_of(group->sites))] += LostIn(*group).bytes;
    }
    if (!inventory.breakdown) return;
    const Breakdown& sum = *inventory.breakdown;
    for (const auto& [part, bytes] : {std::pair("lost", sum.lost_bytes),
                                      {"held", sum.held_bytes},
                                      {"free", sum.free_bytes},
                                      {"unexplained", sum.unexplained_bytes()}}) {
      grown[command + "," + Label("part", part)] += bytes;
    }
    for (const Holder& holder : inventory.holders) {
      if (holder.grown_bytes < kLeastHolderGrowth) continue;
      holders[absl::StrCat(command, ",", Label("holder", holder.root), ",",
                           site_of(holder.sites))] += holder.grown_bytes;
    }
  }

  Samples grown, types, holders;
};

// What is not known has no sample, since a zero would read as healthy.
void AddProcessGauges(std::string& text, const Snapshot& snapshot) {
  Samples coverage, rss, live, blocks, lost, growing, rate, left, errors, killed;
  Samples findings, failed, unjudged, uncertain, site_lost, site_rate, warnings;
  WalkGauges walks;
  for (const char* name : kCoverageNames) coverage[Label("coverage", name)] = 0;
  const std::vector<std::string> labels = CommandLabels(snapshot);
  for (size_t i = 0; i < labels.size(); ++i) {
    const Process& process = snapshot.processes[i];
    const std::string& command = labels[i];
    const ProcessSummary summary = Summarize(process);
    const Outcome& outcome = summary.outcome;
    for (const std::string& kind : outcome.findings)
      ++findings[command + "," + Label("kind", kind)];
    if (outcome.check == Completeness::kFailed) ++failed[command];
    for (const MemoryError& error : process.errors) {
      if (!error.uncertain)
        errors[command + "," + Label("kind", NameOf(error.kind))] += error.count;
    }
    if (outcome.out_of_memory) ++killed[command];
    if (process.ended) continue;

    ++coverage[Label("coverage", NameOf(process.coverage))];
    if (LossMatters(snapshot, process)) ++warnings[command + "," + Label("kind", kLeakFinding)];
    if (GrowthMatters(process.growth)) ++warnings[command + "," + Label("kind", "growth")];
    if (process.has_budgeted_walk()) walks.Add(process, command);
    rss[command] += *summary.rss_bytes;
    if (summary.live) {
      live[command] += summary.live->bytes;
      blocks[command] += summary.live->blocks;
    }
    if (summary.lost_bytes) lost[command] += *summary.lost_bytes;
    if (outcome.uncertain_lost.blocks > 0) uncertain[command] += outcome.uncertain_lost.bytes;
    if (!outcome.unjudged.empty()) unjudged[command] += outcome.unjudged_bytes;
    if (summary.growth_per_second) {
      growing[command] += outcome.growing;
      rate[command] += *summary.growth_per_second;
    }
    if (const std::optional<double> seconds = process.growth.seconds_left) {
      double& least = left.try_emplace(command, *seconds).first->second;
      least = std::min(least, *seconds);
    }
    for (const Site& site : process.sites) {
      // An alert on these must not fire for a healthy process that has pages in swap.
      const int64_t bytes = site.uncertain ? 0 : LostAt(site).bytes;
      const bool grows = site.growing && CountsBytes(site);
      if (bytes == 0 && !grows) continue;
      const std::string where = command + "," + Label("site", Headline(*site.stack));
      if (bytes != 0) site_lost[where] += bytes;
      if (grows) site_rate[where] += site.growth_per_second;
    }
  }
  AddGauge(text, "processes", "Running processes, by coverage.", coverage);
  AddGauge(text, "process_findings", "Processes with such a finding, also ended ones.", findings);
  AddGauge(text, "process_warnings", "Running processes whose loss or growth matters.", warnings);
  AddGauge(text, "process_failed_checks", "Processes that could not be checked.", failed);
  AddGauge(text, "process_unjudged_bytes", "Memory outside the traced blocks.", unjudged);
  AddGauge(text, "process_resident_bytes", "Resident memory.", rss);
  AddGauge(text, "process_live_bytes", "Bytes of the malloc heap that are not freed.", live);
  AddGauge(text, "process_live_blocks", "Blocks of the malloc heap that are not freed.", blocks);
  AddGauge(text, "process_lost_bytes", "Bytes that are definitely or indirectly lost.", lost);
  AddGauge(text, "process_uncertain_lost_bytes", "Bytes that seem lost, without proof.", uncertain);
  AddGauge(text, "process_growing", "How many processes of this name are growing.", growing);
  AddGauge(text, "process_growth_bytes_per_second", "How fast they grow.", rate);
  AddGauge(text, "process_time_left_seconds", "Until the first of them reaches its limit.", left);
  AddGauge(text, "process_errors", "Bad frees and overflows, also of ended processes.", errors);
  AddGauge(text, "process_out_of_memory_kills", "Processes killed for lack of memory.", killed);
  AddGauge(text, "process_grown_bytes", "Growth since the first walk, by where it went.",
           walks.grown);
  AddGauge(text, "type_lost_bytes", "Lost bytes of the worst types.", LargestSites(walks.types));
  AddGauge(text, "holder_grown_bytes", "Growth of the worst holders.", LargestSites(walks.holders));
  AddGauge(text, "site_lost_bytes", "Lost bytes of the worst sites.", LargestSites(site_lost));
  AddGauge(text, "site_growth_bytes_per_second", "Growth of the fastest sites.",
           LargestSites(site_rate));
}

}  // namespace

std::string RenderMetrics(const ServiceStatus& status) {
  const auto seconds = [](absl::Time time) { return absl::ToUnixMillis(time) / 1e3; };
  std::string text;
  AddGauge(text, "build_info", "The version.", Samples{{Label("version", status.version), 1}});
  AddGauge(text, "start_time_seconds", "When mlbpf started.", seconds(status.started));
  AddGauge(text, "snapshot_interval_seconds", "How often a snapshot is due.",
           absl::ToDoubleSeconds(status.interval));
  AddGauge(text, "history_failing", "1 if the last snapshot was not saved.",
           !status.history_error.empty());
  AddGauge(text, "short_of_resources",
           "1 while mlbpf lacks descriptors, memory or room in a table.",
           !status.monitor.shortages.empty());
  AddGauge(text, "probes_unavailable", "1 if the service runs on walks alone, for lack of BPF.",
           !status.monitor.why_no_probes.empty());
  if (!status.monitor.exact) {
    AddGauge(text, "budget_ratio", "The slowdown that is allowed.", status.monitor.budget);
    AddGauge(text, "budget_used_ratio", "The share of the machine that probes take.",
             status.monitor.share_used);
  }
  if (status.latest == nullptr) return text;
  const Snapshot& snapshot = *status.latest;
  AddGauge(text, "host_info", "The name of the machine.",
           Samples{{Label("host", snapshot.host), 1}});
  AddGauge(text, "snapshot_timestamp_seconds", "When the snapshot behind these figures was taken.",
           seconds(snapshot.time));
  AddGauge(text, "dropped_events", "Events that were dropped, so that findings may be missing.",
           Summarize(snapshot).dropped_events);
  AddGauge(text, "machine_growth_bytes_per_second", "Growth of kernel slab and tmpfs files.",
           snapshot.machine.growth.bytes_per_second);
  AddProcessGauges(text, snapshot);
  return text;
}

}  // namespace mlbpf
