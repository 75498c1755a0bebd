#include "report/service_status.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "analysis/inventories.h"
#include "analysis/process_summary.h"
#include "analysis/summary.h"
#include "base/json_text.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "model/inventory.h"
#include "report/growth_text.h"
#include "report/inventory_text.h"
#include "report/outcome_json.h"
#include "report/stack_text.h"
#include "report/story_text.h"
#include "report/workload_text.h"

namespace mlbpf {
namespace {

constexpr size_t kProblemsShown = 10;

ApiJson LargestLossJson(const Process& process) {
  if (!process.has_budgeted_walk()) return nullptr;
  const std::vector<const BlockGroup*> groups = LeakingGroups(*process.inventory);
  return groups.empty() ? ApiJson() : ApiJson(GroupName(*groups[0], LostIn(*groups[0]).blocks));
}

ApiJson ProblemJson(const Process& process, const ProcessSummary& summary) {
  const Outcome& outcome = summary.outcome;
  const Site* worst = summary.worst_site;
  ApiJson json = {{"pid", process.key.pid},
                  {"command", process.command},
                  {"coverage", NameOf(process.coverage)},
                  {"ended", process.ended},
                  {"out_of_memory", process.out_of_memory},
                  {"outcome", OutcomeJson(outcome)},
                  {"lost_bytes", outcome.lost.bytes},
                  {"lost_blocks", outcome.lost.blocks},
                  {"uncertain_lost_bytes", outcome.uncertain_lost.bytes},
                  {"errors", outcome.errors},
                  {"growing", process.growth.growing()},
                  {"growth_bytes_per_second", process.growth.bytes_per_second},
                  {"site", worst == nullptr ? ApiJson() : ApiJson(Headline(*worst->stack))},
                  {"largest_loss", LargestLossJson(process)},
                  {"story", StoryOf(process)},
                  {"workload", TextOrNull(DescribeWorkload(process.workload))}};
  AddWorkloadJson(process, json);
  return json;
}

ApiJson LatestJson(const Snapshot& snapshot) {
  std::vector<ApiJson> problems;
  int64_t partly_judged = 0;
  for (const Process& process : snapshot.processes) {
    const ProcessSummary summary = Summarize(process);
    const Outcome& outcome = summary.outcome;
    if (outcome.needs_attention()) problems.push_back(ProblemJson(process, summary));
    partly_judged += !process.ended && !outcome.unjudged.empty();
  }
  std::ranges::stable_sort(problems, std::greater(), [](const ApiJson& one) {
    return std::tuple(one["out_of_memory"].get<bool>(), !one["ended"].get<bool>(),
                      one["lost_bytes"].get<int64_t>(),
                      one["growth_bytes_per_second"].get<double>());
  });
  return {{"snapshot", snapshot.number},
          {"time", TimeJson(snapshot.time)},
          {"dropped_events", Summarize(snapshot).dropped_events},
          {"exit_status", ExitStatusOf(snapshot)},
          {"partly_judged", partly_judged},
          {"troubled", problems}};
}

ApiJson BudgetJson(const MonitorStatus& monitor) {
  if (monitor.exact) return nullptr;
  return {{"share", monitor.budget},
          {"share_used", monitor.share_used},
          {"walk_seconds", monitor.walk_seconds},
          {"first_walk_seconds", monitor.first_walk_seconds},
          {"trap_seconds", monitor.trap_seconds},
          {"stepped_trap_seconds", monitor.stepped_trap_seconds},
          {"max_probed", monitor.max_probed}};
}

std::string StatusRow(const char* label, const std::string& text) {
  return absl::StrFormat("  %-11s%s\n", label, Printable(text));
}

std::string SinceText(const ApiJson& time) {
  return FormatTimeSpan(std::max(absl::Now() - TimeFrom(time), absl::ZeroDuration()));
}

// A service of release 0.1.0, which may still be running after an upgrade, gives none.
ApiJson OutcomeIn(const ApiJson& process) { return process.value("outcome", ApiJson::object()); }

bool HasFailed(const ApiJson& process) {
  return OutcomeIn(process).value("check", "") == NameOf(Completeness::kFailed);
}

std::string ProblemLine(const ApiJson& one) {
  std::vector<std::string> parts;
  if (one.at("out_of_memory")) parts.emplace_back("killed for lack of memory");
  if (one.at("lost_bytes") != 0 || one.value("lost_blocks", 0) != 0) {
    parts.push_back(FormatSize(one.at("lost_bytes")) + " lost");
  }
  if (const ApiJson type = one.value("largest_loss", ApiJson()); !type.is_null())
    parts.push_back("mostly " + TextOrEmpty(type));
  if (one.at("errors") != 0) parts.push_back(FormatCount(one.at("errors"), "error"));
  if (one.at("growing")) {
    const double rate = one.at("growth_bytes_per_second");
    parts.push_back(rate > 0 ? "growing " + FormatByteRate(rate) : "growing");
  }
  if (OutcomeIn(one).value("uncertain", false)) parts.emplace_back("uncertain findings");
  if (HasFailed(one)) parts.push_back("not checked: " + TextOrEmpty(OutcomeIn(one).at("reason")));
  if (!one.at("site").is_null()) parts.push_back("most at " + TextOrEmpty(one.at("site")));
  std::string story;
  for (const std::string& line : one.value("story", std::vector<std::string>()))
    absl::StrAppend(&story, story.empty() ? "    " : "      ", Printable(line), "\n");
  const std::string workload = TextOrEmpty(one.value("workload", ApiJson()));
  return Printable(absl::StrCat(
             "  ", TextOrEmpty(one.at("command")), " (pid ", one.at("pid").get<int64_t>(),
             workload.empty() ? "" : ", ", workload, "), ", TextOrEmpty(one.at("coverage")),
             one.at("ended") ? ", ended" : "", ": ", absl::StrJoin(parts, ", "))) +
         "\n" + story;
}

std::string MonitorText(const ApiJson& processes, const ApiJson& budget) {
  const auto count = [&](const char* key) { return FormatCount(processes.at(key).get<int64_t>()); };
  const std::string counts =
      StatusRow("processes", absl::StrCat(count("traced"), " traced, ", count("sampled"),
                                          " sampled, ", count("counters"), " by counters only"));
  if (budget.is_null()) return counts + StatusRow("budget", "none: --exact traces every call");
  const auto figure = [&](const char* key) { return budget.at(key).get<double>(); };
  return counts + StatusRow("budget", absl::StrFormat(
                                          "%g%%; traps take %.2f%% of the machine, at %.1f us each",
                                          figure("share") * 100, figure("share_used") * 100,
                                          figure("trap_seconds") * 1e6));
}

std::string LatestText(const ApiJson& latest, bool is_short) {
  std::string text;
  if (latest.at("dropped_events") != 0) {
    text += StatusRow("WARNING", FormatCount(latest.at("dropped_events"), "event") +
                                     " dropped, so findings may be missing");
  }
  if (const int64_t count = latest.value("partly_judged", 0); count > 0) {
    text += StatusRow("not judged", "much of the memory of " + FormatCount(count, "process"));
  }
  const ApiJson& problems = latest.at("troubled");
  if (problems.empty() && is_short) {
    return text + "\nProcesses are going untraced, so the lack of findings proves nothing.\n";
  }
  if (problems.empty()) return text + "\nNo findings so far, as far as the coverage goes.\n";
  const bool has_failures = std::ranges::any_of(problems, HasFailed);
  absl::StrAppend(&text, "\n", FormatCount(std::ssize(problems), "process"), " with findings",
                  has_failures ? " or failed checks:\n" : ":\n");
  for (size_t i = 0; i < std::min(problems.size(), kProblemsShown); ++i) {
    text += ProblemLine(problems[i]);
  }
  if (problems.size() > kProblemsShown) {
    absl::StrAppend(&text, "  and ", problems.size() - kProblemsShown, " more\n");
  }
  return text;
}

std::string WholeStatusText(const ApiJson& json) {
  std::string text =
      absl::StrCat("mlbpf ", Printable(TextOrEmpty(json.at("version"))), " has been running for ",
                   SinceText(json.at("started")), ", as pid ", json.at("pid").get<int64_t>(), "\n");
  text += MonitorText(json.at("processes"), json.at("budget"));
  if (const std::string host = TextOrEmpty(json.value("host", ApiJson())); !host.empty())
    text += StatusRow("host", host);
  if (const std::string why = TextOrEmpty(json.value("why_no_probes", ApiJson())); !why.empty())
    text += StatusRow("WARNING", "it runs on walks alone, without lines or bad frees: " + why);
  const std::vector<std::string> shortages = json.value("shortages", std::vector<std::string>());
  for (const std::string& cause : shortages) {
    text += StatusRow("WARNING", "mlbpf is short of resources: " + cause);
  }
  const ApiJson& config = json.at("config");
  text += StatusRow("config", config.at("path").is_null() ? "none" : TextOrEmpty(config["path"]));
  if (!config.at("error").is_null()) {
    text += StatusRow("WARNING", "the last reload was refused: " + TextOrEmpty(config["error"]));
  }
  const ApiJson& history = json.at("history");
  const int64_t keep = history.at("keep_bytes");
  text += StatusRow("history", absl::StrCat(TextOrEmpty(history.at("path")), ", ",
                                            FormatSize(history.at("bytes")),
                                            keep == 0 ? "" : " of " + FormatSize(keep)));
  if (!history.at("error").is_null()) text += StatusRow("WARNING", TextOrEmpty(history["error"]));
  const ApiJson& latest = json.at("latest");
  const std::string every =
      "every " + FormatTimeSpan(absl::Seconds(json.at("interval_seconds").get<double>()));
  if (latest.is_null()) return text + StatusRow("snapshots", every + "; none yet");
  text += StatusRow("snapshots", absl::StrCat(every, "; the last was taken ",
                                              SinceText(latest.at("time")), " ago"));
  return text + LatestText(latest, !shortages.empty());
}

}  // namespace

std::string StatusJson(const ServiceStatus& status) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(status.history_path, error);
  return JsonText(
      {{"version", status.version},
       {"pid", status.pid},
       {"host", TextOrNull(status.latest ? status.latest->host : "")},
       {"started", TimeJson(status.started)},
       {"config",
        {{"path", TextOrNull(status.config_path)}, {"error", TextOrNull(status.config_error)}}},
       {"history",
        {{"path", status.history_path},
         {"bytes", error ? 0 : size},
         {"keep_bytes", status.keep},
         {"error", TextOrNull(status.history_error)}}},
       {"interval_seconds", absl::ToDoubleSeconds(status.interval)},
       {"processes",
        {{"traced", status.monitor.traced},
         {"sampled", status.monitor.sampled},
         {"counters", status.monitor.counters}}},
       {"budget", BudgetJson(status.monitor)},
       {"shortages", status.monitor.shortages},
       {"why_no_probes", TextOrNull(status.monitor.why_no_probes)},
       {"latest", status.latest ? LatestJson(*status.latest) : ApiJson()}});
}

absl::StatusOr<std::string> StatusText(const std::string& json) {
  return ReadAnswer(json, WholeStatusText);
}

absl::StatusOr<std::string> AgentStatusText(const std::string& json) {
  return ReadAnswer(json, [](const ApiJson& agent) {
    return absl::StrCat("mlbpf-agent ", Printable(agent.at("version").get<std::string>()),
                        " has run since ", Printable(agent.at("started").get<std::string>()),
                        ", within ", FormatSize(agent.at("memory_bytes")),
                        ".\nIts buffer holds snapshots ",
                        agent.at("oldest_snapshot").get<int64_t>(), " to ",
                        agent.at("newest_snapshot").get<int64_t>(), ".\n");
  });
}

}  // namespace mlbpf
