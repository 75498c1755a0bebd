#include "report/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "analysis/block_filter.h"
#include "analysis/outcome.h"
#include "base/json_text.h"
#include "base/units.h"
#include "model/enum_names.h"
#include "report/calls.h"
#include "report/inventory_json.h"
#include "report/outcome_json.h"
#include "report/ranking.h"
#include "report/workload_text.h"
#include "report/writes_text.h"

namespace mlbpf {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormat = 1;

Json ToJson(const StackRef& stack) {
  Json frames = Json::array();
  if (!stack) return frames;
  for (const auto& [frame, location, inlined] : CallsOf(*stack)) {
    Json& json = frames.emplace_back();
    json["function"] = TextOrNull(location->function);
    json["file"] = TextOrNull(location->file);
    json["line"] = location->line == 0 ? Json() : Json(location->line);
    json["inlined"] = inlined;
    json["module"] = frame->module ? TextOrNull(frame->module->path) : Json();
    json["build_id"] = frame->module ? TextOrNull(frame->module->build_id) : Json();
    json["offset"] = FormatAddress(frame->offset);
    if (!frame->runtime.empty()) json["runtime"] = frame->runtime;
  }
  return frames;
}

Json ToJson(const MemoryError& finding) {
  Json json;
  json["kind"] = NameOf(finding.kind);
  json["heap"] = finding.heap;
  json["address"] = FormatAddress(finding.address);
  json["count"] = finding.count;
  json["uncertain"] = finding.uncertain;
  json["size"] = finding.size ? Json(*finding.size) : Json();
  json["detail"] = TextOrNull(finding.detail);
  if (finding.overrun) json["overrun_bytes"] = *finding.overrun;
  json["stack"] = ToJson(finding.stack);
  json["alloc_stack"] = ToJson(finding.alloc_stack);
  json["free_stack"] = ToJson(finding.free_stack);
  return json;
}

Json ToJson(const Totals& totals) {
  Json json;
  json["allocs"] = totals.allocs;
  json["frees"] = totals.frees;
  json["allocated_bytes"] = totals.allocated_bytes;
  json["live_blocks"] = totals.live.blocks;
  json["live_bytes"] = totals.live.bytes;
  json["peak_bytes"] = totals.peak_bytes;
  return json;
}

template <typename Stats, size_t kCount>
Json ToJson(const Stats& stats, const Field<Stats> (&fields)[kCount]) {
  Json json;
  for (const auto& [name, member] : fields) json[name] = stats.*member;
  return json;
}

Json ToJson(const Growth& growth) {
  Json json;
  json["trend"] = NameOf(growth.trend);
  if (!growth.growing()) return json;
  json["bytes_per_second"] = growth.bytes_per_second;
  json["observed_seconds"] = growth.observed_seconds;
  json["seconds_left"] = growth.seconds_left ? Json(*growth.seconds_left) : Json();
  json["limit"] = NameOf(growth.limit);
  Json& parts = json["parts"] = Json::array();
  for (const GrowthPart& part : growth.parts) {
    Json& entry = parts.emplace_back();
    entry["place"] = NameOf(part.place);
    entry["name"] = TextOrNull(part.name);
    entry["bytes_per_second"] = part.bytes_per_second;
    entry["count_per_second"] = part.count_per_second;
  }
  return json;
}

Json ToJson(const Machine& machine) {
  Json json = ToJson(machine.stats, kMachineFields);
  json["growing"] = machine.growth.growing();
  json["growth"] = ToJson(machine.growth);
  Json& slabs = json["slabs"] = Json::array();
  for (const SlabCache& slab : machine.slabs) {
    slabs.push_back({{"name", slab.name}, {"objects", slab.objects}, {"bytes", slab.bytes}});
  }
  return json;
}

class ProcessJson {
 public:
  ProcessJson(const Snapshot& snapshot, const Process& process, const ReportOptions& options)
      : snapshot_(snapshot),
        process_(process),
        options_(options),
        ranked_(RankedSites(process, options.sort)),
        blocks_(BlocksBySite(process, options.show_allocs)),
        positions_(process.sites.size()) {
    for (size_t i = 0; i < ranked_.size(); ++i)
      positions_[static_cast<size_t>(ranked_[i].site)] = i;
  }

  Json Build() const {
    Json json;
    json["pid"] = process_.key.pid;
    json["generation"] = process_.key.generation;
    json["start_ns"] = process_.start_ns == 0 ? Json() : Json(process_.start_ns);
    json["command"] = process_.command;
    json["exe"] = process_.exe;
    AddWorkloadJson(process_, json);
    json["ended"] = process_.ended;
    json["out_of_memory"] = process_.out_of_memory;
    json["coverage"] = NameOf(process_.coverage);
    json["coverage_reason"] = TextOrNull(process_.coverage_reason);
    json["dropped_events"] = process_.dropped_events;
    json["allocators"] = process_.allocators;
    json["scanned"] = process_.scanned;
    json["scan_note"] = TextOrNull(process_.scan_note);
    json["outcome"] = OutcomeJson(OutcomeOf(process_));
    if (!process_.blind_spot.empty()) json["blind_spot"] = process_.blind_spot;
    if (!process_.runtime.empty()) json["runtime"] = process_.runtime;
    if (!process_.runtime_note.empty()) json["runtime_note"] = process_.runtime_note;
    if (process_.overhead.since_ns != 0) json["overhead"] = OverheadJson();
    json["totals"] = ToJson(process_.totals);
    json["os"] = ToJson(process_.os, kProcessFields);
    json["cgroup"] = TextOrNull(process_.cgroup);
    json["growing"] = process_.growth.growing();
    json["growth"] = ToJson(process_.growth);
    Json& layouts = json["layouts"] = Json::array();
    for (const HeapLayout& layout : process_.layouts) layouts.push_back(LayoutJson(layout));
    Json& suppressions = json["suppressions"] = Json::array();
    for (const SuppressionUse& use : process_.suppressions) {
      suppressions.emplace_back(AmountJson(use.amount))["rule"] = use.rule;
    }
    if (options_.show_allocs) json["freed_blocks"] = FreedBlocks();
    Json& errors = json["errors"] = Json::array();
    for (const MemoryError& finding : process_.errors) errors.push_back(ToJson(finding));
    Json& sites = json["sites"] = Json::array();
    for (const RankedSite& share : ranked_) sites.push_back(SiteJson(share.site));
    if (process_.inventory)
      json["inventory"] =
          InventoryJson(*process_.inventory, [&](SiteId id) { return Position(id); });
    return json;
  }

 private:
  Json Position(SiteId id) const {
    return id == kHiddenSite ? Json() : Json(positions_[static_cast<size_t>(id)]);
  }

  Json OverheadJson() const {
    const Overhead& overhead = process_.overhead;
    const double cost = static_cast<double>(overhead.cost_ns) / 1e9;
    const uint64_t now_ns = std::max(snapshot_.monotonic_ns, overhead.since_ns);
    const double watched = static_cast<double>(now_ns - overhead.since_ns) / 1e9;
    Json json;
    json["traps"] = overhead.traps;
    json["cost_seconds"] = cost;
    json["watched_seconds"] = watched;
    json["share"] = watched > 0 ? cost / watched : 0.0;
    json["windows"] = overhead.windows;
    return json;
  }

  Json BlockJson(const Block& block) const {
    Json json;
    json["address"] = FormatAddress(block.address);
    json["size"] = block.size;
    json["age_ns"] = absl::ToInt64Nanoseconds(AgeOf(block, snapshot_));
    json["thread"] = uint32_t{block.thread};
    if (block.verdict != Verdict::kUnjudged) json["verdict"] = NameOf(block.verdict);
    return json;
  }

  Json FreedBlocks() const {
    Json list = Json::array();
    for (const FreedBlock& freed : process_.freed_blocks) {
      Json& json = list.emplace_back(BlockJson(freed.block));
      json["site"] = Position(freed.block.site);
      json["lifetime_ns"] = freed.freed_ns - freed.block.born_ns;
      json["free_stack"] = ToJson(freed.free_stack);
    }
    return list;
  }

  Json LayoutJson(const HeapLayout& layout) const {
    Json json;
    json["heap"] = layout.heap;
    json["live_blocks"] = layout.live.blocks;
    json["live_bytes"] = layout.live.bytes;
    json["resident_bytes"] = layout.resident_bytes;
    json["occupied_bytes"] = layout.occupied_bytes;
    json["largest_gap_bytes"] = layout.largest_gap_bytes;
    Json& classes = json["size_classes"] = Json::array();
    for (const SizeClass& size_class : layout.size_classes) {
      classes.emplace_back(AmountJson(size_class.live))["max_size"] = size_class.max_size;
    }
    Json& pinned = json["pinned"] = Json::array();
    for (const PinnedPages& pages : layout.pinned) {
      Json& entry = pinned.emplace_back(AmountJson(pages.live));
      entry["site"] = Position(pages.site);
      entry["page_bytes"] = pages.page_bytes;
    }
    return json;
  }

  Json ChainJson(const PointerChain& chain) const {
    Json links = Json::array();
    for (const PointerChain::Link& link : chain.links) {
      Json& json = links.emplace_back();
      json["address"] = FormatAddress(link.address);
      json["size"] = link.size;
      json["site"] = Position(link.site);
      json["offset"] = link.offset;
    }
    return {{"root", chain.root}, {"links", std::move(links)}};
  }

  Json SiteJson(SiteId id) const {
    const Site& site = process_.site(id);
    Json json;
    json["heap"] = site.heap;
    json["allocs"] = site.allocs;
    json["frees"] = site.frees;
    json["allocated_bytes"] = site.allocated_bytes;
    json["live_blocks"] = site.live.blocks;
    json["live_bytes"] = site.live.bytes;
    json["growing"] = site.growing;
    if (site.growing) json["growth_per_second"] = site.growth_per_second;
    json["estimated"] = site.estimated;
    json["uncertain"] = site.uncertain;
    json["stack_truncated"] = site.stack->truncated;
    if (site.verdicts) json["verdicts"] = VerdictsJson(*site.verdicts);
    if (!site.suppressed_by.empty()) json["suppressed_by"] = site.suppressed_by;
    for (const OwnedLoss& loss : site.owned_losses) {
      json["owned_losses"].emplace_back(AmountJson(loss.amount))["site"] = Position(loss.site);
    }
    for (const CacheShare& cache : site.caches) {
      json["caches"].emplace_back(AmountJson(cache.live))["name"] = cache.name;
    }
    if (!site.made_by.empty()) json["made_by"] = site.made_by;
    if (site.why) json["why"] = ChainJson(*site.why);
    for (const Block* block : blocks_[static_cast<size_t>(id)]) {
      Json& entry = json["blocks"].emplace_back(BlockJson(*block));
      if (site.heap != kFdHeap) continue;
      entry["fd"] = block->address;
      const auto target = process_.descriptor_targets.find(block->address);
      entry["target"] = target == process_.descriptor_targets.end() ? Json() : Json(target->second);
    }
    json["stack"] = ToJson(site.stack);
    return json;
  }

  const Snapshot& snapshot_;
  const Process& process_;
  const ReportOptions& options_;
  const std::vector<RankedSite> ranked_;
  const std::vector<std::vector<const Block*>> blocks_;
  std::vector<size_t> positions_;  // Of each site in the JSON.
};

// T is a Snapshot or its summary.
template <typename T>
void AddIdentity(const T& snapshot, Json& json) {
  json["snapshot"] = snapshot.number;
  json["name"] = TextOrNull(snapshot.name);
  json["time"] = TimeJson(snapshot.time);
}

}  // namespace

std::string RenderJson(const Snapshot& snapshot, const ReportOptions& options) {
  Json json;
  json["format"] = kFormat;
  AddIdentity(snapshot, json);
  json["host"] = TextOrNull(snapshot.host);
  json["boot_id"] = TextOrNull(snapshot.boot_id);
  if (!snapshot.failure.empty()) json["failure"] = snapshot.failure;
  if (snapshot.origin) json["missed_snapshots"] = snapshot.origin->missed;
  json["machine"] = ToJson(snapshot.machine);
  Json& cgroups = json["cgroups"] = Json::array();
  for (const Cgroup& cgroup : snapshot.cgroups) {
    cgroups.emplace_back(ToJson(cgroup.stats, kCgroupFields))["path"] = cgroup.path;
  }
  Json& processes = json["processes"] = Json::array();
  for (const Process& process : snapshot.processes) {
    processes.push_back(ProcessJson(snapshot, process, options).Build());
  }
  return JsonText(json);
}

std::string RenderHistoryJson(std::span<const SnapshotSummary> snapshots) {
  Json list = Json::array();
  for (const SnapshotSummary& snapshot : snapshots) {
    Json& json = list.emplace_back();
    AddIdentity(snapshot, json);
    json["final"] = snapshot.final;
    json["has_blocks"] = snapshot.has_blocks;
    json["processes"] = snapshot.processes;
    json["live_blocks"] = snapshot.live.blocks;
    json["live_bytes"] = snapshot.live.bytes;
    json["lost_bytes"] = snapshot.lost_bytes ? Json(*snapshot.lost_bytes) : Json();
    json["rss_bytes"] = snapshot.rss_bytes;
    json["errors"] = snapshot.errors;
    json["dropped_events"] = snapshot.dropped_events;
    json["untraced_processes"] = snapshot.untraced;
    json["growing_processes"] = snapshot.growing;
    json["missed_snapshots"] = snapshot.missed;
  }
  return JsonText({{"format", kFormat}, {"snapshots", std::move(list)}});
}

std::string RenderWritesJson(const WatchedWrites& watched) {
  const auto value = [&](uint64_t bits) {
    return watched.is_signed ? Json(SignedValue(watched, bits)) : Json(bits);
  };
  const auto change = [&](const Write& write) -> Json {
    return {{"old", value(write.old_value)},
            {"new", value(write.new_value)},
            {"thread", write.thread == 0 ? Json() : Json(write.thread)}};
  };
  Json writers = Json::array();
  for (const WritingStack& writer : watched.writers) {
    writers.push_back({{"count", writer.count},
                       {"uncertain", writer.uncertain},
                       {"first", change(writer.first)},
                       {"last", change(writer.last)},
                       {"stack_truncated", writer.stack->truncated},
                       {"stack", ToJson(writer.stack)}});
  }
  return JsonText({{"format", kFormat},
                   {"pid", watched.pid},
                   {"command", watched.command},
                   {"address", FormatAddress(watched.address)},
                   {"size", watched.size},
                   {"when", TextOrNull(watched.condition)},
                   {"writes", watched.writes},
                   {"dropped_events", watched.dropped_events},
                   {"writers", std::move(writers)}});
}

}  // namespace mlbpf
