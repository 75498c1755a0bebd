#include "report/view.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "analysis/diff.h"
#include "analysis/inventories.h"
#include "analysis/process_summary.h"
#include "analysis/summary.h"
#include "base/checksum.h"
#include "base/printable.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "model/inventory.h"
#include "report/growth_text.h"
#include "report/outcome_json.h"
#include "report/stack_text.h"
#include "report/story_text.h"
#include "report/view_story.h"
#include "report/workload_text.h"

namespace mlbpf {
namespace {

using ViewJson = nlohmann::ordered_json;

// For each process, so that one cannot crowd out the others.
constexpr size_t kFindingsOfAKind = 3;

ViewJson LostOrNull(const ProcessSummary& summary) {
  return summary.lost_bytes ? ViewJson(*summary.lost_bytes) : ViewJson();
}

int64_t PossiblyLostAt(const Site& site) {
  return site.verdicts ? (*site.verdicts)[Verdict::kPossiblyLost].bytes : 0;
}

int64_t PossiblyLostIn(const Process& process) {
  int64_t bytes = 0;
  for (const Site& site : process.sites)
    bytes += site.heap == kMallocHeap && site.suppressed_by.empty() ? PossiblyLostAt(site) : 0;
  return bytes;
}

ViewJson OverviewOf(const std::string& id, const Process& process) {
  const ProcessSummary summary = Summarize(process);
  ViewJson json;
  json["id"] = id;
  json["pid"] = process.key.pid;
  json["command"] = Printable(process.command);
  json["exe"] = Printable(process.exe);
  json["workload"] = DescribeWorkload(process.workload);
  json["user"] = Printable(process.workload.user);
  json["ended"] = process.ended;
  json["out_of_memory"] = process.out_of_memory;
  json["coverage"] = NameOf(process.coverage);
  json["coverage_reason"] = Printable(process.coverage_reason);
  json["inspected"] = (process.is_inspected() || process.has_budgeted_walk()) && summary.live;
  json["scan_note"] = Printable(process.scan_note);
  json["dropped_events"] = process.dropped_events;
  json["live_bytes"] = summary.live.value_or(process.held()).bytes;
  json["lost_bytes"] = LostOrNull(summary);
  json["rss_bytes"] = process.os.rss_bytes;
  json["possibly_lost_bytes"] = PossiblyLostIn(process);
  json["errors"] = summary.outcome.errors;
  json["outcome"] = OutcomeJson(summary.outcome);
  json["growing"] = summary.outcome.growing;
  json["trend"] = Printable(SummarizeGrowth(process.growth));
  json["story"] = StoryOf(process);
  return json;
}

auto RankOf(const Process& process) {
  return std::pair(OutcomeOf(process).severity(), process.os.rss_bytes);
}

// Sites that stayed as they were are left out.
Process ChangeIn(const Snapshot& before, ListedProcess after) {
  Process change = DiffProgram(before, after);
  std::erase_if(change.sites, [](const Site& site) {
    return site.allocs == 0 && site.frees == 0 && site.live == Amount{} &&
           site.verdicts.value_or(Verdicts{}) == Verdicts{};
  });
  return change;
}

void AddFindingsOf(const std::string& id, const Process& process, ViewJson& findings) {
  for (const ViewedFinding& one : FindingsOf(process, kFindingsOfAKind)) {
    findings.push_back(
        {{"process", id}, {"kind", one.kind}, {"text", one.text}, {"uncertain", one.uncertain}});
  }
}

std::string SitesText(const Process& process, ViewStacks& stacks) {
  ListText sites;
  std::map<std::string, std::string> heaps;
  for (const Site& site : process.sites) {
    std::string& heap = heaps[site.heap];
    if (heap.empty()) heap = NameText(site.heap);
    const Amount lost = LostAt(site);
    const int marks = (site.growing ? 1 : 0) | (*About(process, site) != '\0' ? 2 : 0) |
                      (site.uncertain ? 4 : 0) | (site.suppressed_by.empty() ? 0 : 8) |
                      (site.verdicts ? 16 : 0);
    absl::StrAppend(sites.Next(), "[", stacks.Add(site.stack), ",", heap, ",", marks, ",",
                    site.live.bytes, ",", site.live.blocks, ",", lost.bytes, ",", lost.blocks, ",",
                    PossiblyLostAt(site), ",", site.allocs, ",", site.frees, "]");
  }
  return sites.Text();
}

std::string ErrorsText(const Process& process, ViewStacks& stacks) {
  const auto position = [&](const StackRef& stack) {
    return stack ? ViewJson(stacks.Add(stack)) : ViewJson();
  };
  ViewJson errors = ViewJson::array();
  for (const MemoryError& error : process.errors) {
    ViewJson& json = errors.emplace_back();
    json["kind"] = NameOf(error.kind);
    json["heap"] = Printable(error.heap);
    json["address"] = FormatAddress(error.address);
    json["count"] = error.count;
    json["uncertain"] = error.uncertain;
    json["size"] = error.size ? ViewJson(*error.size) : ViewJson();
    json["detail"] = Printable(error.detail);
    json["stack"] = position(error.stack);
    json["free_stack"] = position(error.free_stack);
    json["alloc_stack"] = position(error.alloc_stack);
  }
  return errors.dump();
}

std::string HeapMapText(const Process& process, const std::string& heap,
                        const std::vector<const Block*>& blocks) {
  ListText numbers;
  uint64_t previous = 0;
  for (const Block* block : blocks) {
    const int64_t site = block->site == kHiddenSite ? -1 : static_cast<int64_t>(block->site);
    absl::StrAppend(numbers.Next(), block->address - previous, ",", block->size, ",", site, ",",
                    static_cast<int>(block->verdict));
    previous = block->address;
  }
  ViewJson stats;
  const auto layout = std::ranges::find(process.layouts, heap, &HeapLayout::heap);
  if (layout != process.layouts.end()) {
    stats = {{"resident_bytes", layout->resident_bytes},
             {"largest_gap_bytes", layout->largest_gap_bytes},
             {"fragmented",
              heap == kMallocHeap && process.inventory && IsFragmented(*process.inventory)}};
  }
  return ObjectText(
      {{"heap", NameText(heap)}, {"figures", stats.dump()}, {"blocks", numbers.Text()}});
}

std::string SitesAndErrorsText(const std::string& id, const Process& process,
                               const std::string& story, ViewStacks& stacks) {
  return ObjectText({{"overview", OverviewOf(id, process).dump()},
                     {"story", story},
                     {"sites", SitesText(process, stacks)},
                     {"errors", ErrorsText(process, stacks)}});
}

}  // namespace

std::string IdInTrace(ProcessKey key) { return absl::StrCat(key.pid, ".", key.generation); }

std::string ViewId(ListedProcess listed) {
  const auto& [snapshot, process] = listed;
  const auto runs_it_again = [&process = process](const Process& other) {
    return other.key.pid == process.key.pid && other.key > process.key &&
           other.start_ns == process.start_ns && other.exe == process.exe;
  };
  if (process.start_ns == 0 ||
      (process.ended && std::ranges::any_of(snapshot.processes, runs_it_again))) {
    return IdInTrace(process.key);
  }
  const std::string identity = absl::StrCat(snapshot.boot_id, " ", process.start_ns, process.exe);
  return absl::StrCat(process.key.pid, "-", absl::Hex(Checksum(identity), absl::kZeroPad8));
}

const Process* FindViewed(const Snapshot& snapshot, const std::string& id) {
  const int pid = std::atoi(id.c_str());
  for (const Process& process : snapshot.processes) {
    if (process.key.pid != pid) continue;
    if (ViewId({snapshot, process}) == id || IdInTrace(process.key) == id) return &process;
  }
  return nullptr;
}

std::string MachineView(const Snapshot& snapshot, const Snapshot* earlier) {
  std::vector<std::pair<decltype(RankOf({})), const Process*>> ranked;
  for (const Process& one : snapshot.processes) ranked.emplace_back(RankOf(one), &one);
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& one) { return one.first; });
  ViewJson processes = ViewJson::array();
  ViewJson findings = ViewJson::array();
  for (const auto& [problem, process] : ranked) {
    const ListedProcess listed = {snapshot, *process};
    const std::string id = ViewId(listed);
    processes.push_back(OverviewOf(id, *process));
    if (const Outcome outcome = OutcomeOf(*process); outcome.check == Completeness::kFailed) {
      findings.push_back({{"process", id},
                          {"kind", "not-checked"},
                          {"text", Printable(outcome.reason)},
                          {"uncertain", false}});
    }
    if (earlier == nullptr) {
      AddFindingsOf(id, *process, findings);
    } else {
      AddFindingsOf(id, ChangeIn(*earlier, listed), findings);
    }
  }
  const Machine& machine = snapshot.machine;
  ViewJson json;
  json["host"] = Printable(snapshot.host);
  json["total_bytes"] = machine.stats.total_bytes;
  json["available_bytes"] = machine.stats.available_bytes;
  json["trend"] = machine.growth.growing() ? Printable(SummarizeGrowth(machine.growth)) : "";
  json["findings_since"] = earlier ? ViewJson(absl::ToUnixMillis(earlier->time)) : ViewJson();
  json["processes"] = std::move(processes);
  json["findings"] = std::move(findings);
  return json.dump();
}

std::string ProcessView(ListedProcess listed, ViewStacks& stacks) {
  return SitesAndErrorsText(ViewId(listed), listed.process, StoryView(listed.process, stacks),
                            stacks);
}

std::string ChangeView(const Snapshot& before, ListedProcess after, ViewStacks& stacks) {
  return SitesAndErrorsText(ViewId(after), ChangeIn(before, after), "null", stacks);
}

std::string StatsView(const Process& process) {
  // A heap that was not traced is absent, so that the graph does not draw it as empty.
  std::map<std::string, int64_t> heaps;
  const ProcessSummary summary = Summarize(process);
  if (summary.live && !process.is_kernel()) heaps[kMallocHeap] = summary.live->bytes;
  for (const Site& site : process.sites) {
    if (site.heap != kMallocHeap) heaps[Printable(site.heap)] += site.live.bytes;
  }
  ViewJson json;
  // An ended process has no resident memory to compare.
  json["rss_bytes"] = process.os.rss_bytes > 0 ? ViewJson(process.os.rss_bytes) : ViewJson();
  json["lost_bytes"] = LostOrNull(summary);
  json["heaps"] = heaps;
  return json.dump();
}

absl::StatusOr<std::string> LayoutView(const Process& process, ViewStacks& stacks) {
  if (!process.blocks) {
    return absl::NotFoundError("the snapshot holds no single blocks of this process");
  }
  if (std::ssize(*process.blocks) > kMostViewedBlocks) {
    return WithHint(absl::FailedPreconditionError("the map draws at most " +
                                                  FormatCount(kMostViewedBlocks, "block")),
                    "See the figures with: mlbpf report --layout");
  }
  std::map<std::string, std::vector<const Block*>> heaps = {{kMallocHeap, {}}, {kMmapHeap, {}}};
  for (const HeapLayout& layout : process.layouts) heaps[layout.heap];
  const std::string hidden_heap = kMallocHeap;
  for (const Block& block : *process.blocks) {
    const auto heap =
        heaps.find(block.site == kHiddenSite ? hidden_heap : process.site(block.site).heap);
    if (heap != heaps.end()) heap->second.push_back(&block);
  }
  ListText maps;
  for (const auto& [heap, blocks] : heaps) {
    if (!blocks.empty()) maps.Next()->append(HeapMapText(process, heap, blocks));
  }
  ListText sites;
  for (const Site& site : process.sites) absl::StrAppend(sites.Next(), stacks.Add(site.stack));
  return ObjectText({{"sites", sites.Text()}, {"heaps", maps.Text()}});
}

}  // namespace mlbpf
