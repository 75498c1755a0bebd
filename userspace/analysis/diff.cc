#include "analysis/diff.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "analysis/earlier_findings.h"
#include "analysis/explanation.h"
#include "analysis/inventories.h"
#include "analysis/matcher.h"
#include "analysis/stack_keys.h"
#include "base/units.h"
#include "model/enum_names.h"

namespace mlbpf {
namespace {

// T is a Site or a Finding. `key` is given the function that turns a stack into text.
template <typename T, typename Key>
std::vector<Match<T>> MatchByStacks(const std::vector<T>& before, const std::vector<T>& after,
                                    const RebuildKeys& rebuild, Key key) {
  const auto exact = [&](const T& item) { return key(item, ExactKey); };
  const auto by_names = [&](const T& item) {
    return key(item, [&](const StackRef& stack) { return rebuild.Key(stack); });
  };
  Matcher<T> matcher(before, after);
  std::vector<Match<T>> matches = matcher.Take(exact);
  for (Match<T>& group : matcher.Take(by_names)) {
    // Where a function gained or lost a call, only the sum over its calls is known.
    if (group.before.size() != group.after.size()) {
      matches.push_back(std::move(group));
      continue;
    }
    for (auto* side : {&group.before, &group.after}) {
      std::ranges::sort(*side, {}, [](const T* item) { return SourceOrder(*item->stack); });
    }
    PairOff(group, matches);
  }
  std::ranges::move(matcher.TakeRest(exact), std::back_inserter(matches));
  return matches;
}

template <typename Stats, size_t kCount>
void Add(Stats& sum, const Stats& stats, int sign, const Field<Stats> (&fields)[kCount]) {
  for (const Field<Stats>& field : fields) sum.*field.member += sign * stats.*field.member;
}

// T is a Site or Totals.
template <typename T>
void AddCounts(T& sum, const T& counts, int sign) {
  sum.allocs += sign * counts.allocs;
  sum.frees += sign * counts.frees;
  sum.allocated_bytes += sign * counts.allocated_bytes;
  AddTimes(sum.live, counts.live, sign);
}

// The change of things that a name identifies. `add(sum, item, sign)` adds their counts.
template <typename T, typename AddOne>
std::vector<T> DiffByName(const std::vector<T>& before, const std::vector<T>& after,
                          std::string T::*name, AddOne add) {
  std::vector<T> changes;
  for (const Match<T>& match : Matcher<T>(before, after).TakeRest(name)) {
    T& change = changes.emplace_back();
    change.*name = match.newest().*name;
    match.ForEach([&](const T& item, int sign) { add(change, item, sign); });
  }
  return changes;
}

Site DiffSite(const Match<Site>& match, bool both_scanned) {
  const Site& newest = match.newest();
  Site change{.heap = newest.heap, .stack = newest.stack, .suppressed_by = newest.suppressed_by};
  if (!match.after.empty()) {
    change.growing = newest.growing;
    change.growth_per_second = newest.growth_per_second;
  }
  change.made_by = newest.made_by;
  match.ForEach([&](const Site& site, int sign) {
    AddCounts(change, site, sign);
    change.estimated |= site.estimated;
    change.uncertain |= site.uncertain;
    for (const CacheShare& cache : site.caches) {
      auto sum = std::ranges::lower_bound(change.caches, cache.name, {}, &CacheShare::name);
      if (sum == change.caches.end() || sum->name != cache.name) {
        sum = change.caches.insert(sum, {cache.name});
      }
      AddTimes(sum->live, cache.live, sign);
    }
    if (!both_scanned || !site.verdicts) return;
    if (!change.verdicts) change.verdicts.emplace();
    for (const Verdict verdict : kJudgedVerdicts) {
      AddTimes((*change.verdicts)[verdict], (*site.verdicts)[verdict], sign);
    }
  });
  return change;
}

void AddReason(const std::string& reason, Process& change) {
  absl::StrAppend(&change.coverage_reason, change.coverage_reason.empty() ? "" : "; ", reason);
}

void DiffSitesAndErrors(const Process& before, const Process& after, Process& change) {
  const RebuildKeys rebuild(before, after);
  const auto site_key = [](const Site& site, auto key) {
    return site.heap + "\n" + key(site.stack);
  };
  for (const Match<Site>& match : MatchByStacks(before.sites, after.sites, rebuild, site_key)) {
    // A budget lists only the largest of these, so their coming and going is no change.
    if (IsPageSite(match.newest()) && before.overhead.since_ns + after.overhead.since_ns != 0)
      continue;
    change.sites.push_back(DiffSite(match, change.scanned));
  }
  const auto error_key = [](const MemoryError& error, auto key) {
    return absl::StrCat(NameOf(error.kind), "\n", error.heap, "\n", key(error.stack), "|",
                        key(error.alloc_stack), "|", key(error.free_stack));
  };
  for (const auto& match : MatchByStacks(before.errors, after.errors, rebuild, error_key)) {
    MemoryError error = match.newest();
    error.count = 0;
    match.ForEach([&](const MemoryError& one, int sign) { error.count += sign * one.count; });
    if (error.count != 0) change.errors.push_back(std::move(error));
  }
}

Process SubtractProcesses(const Match<Process>& match) {
  const Process& newest = match.newest();
  Process change{.key = newest.key,
                 .command = newest.command,
                 .exe = newest.exe,
                 .ended = newest.ended || match.after.empty(),
                 .allocators = newest.allocators,
                 .scanned = true,
                 .scan_note = newest.scan_note,
                 .cgroup = newest.cgroup,
                 .start_ns = newest.start_ns,
                 .untraced = UntracedMemory(),
                 .workload = newest.workload};
  if (!match.after.empty()) {
    change.growth = newest.growth;
    // A trace's later snapshots still hold the killed process, which is nothing new.
    const bool known = match.paired() && match.before.front()->key == newest.key &&
                       match.before.front()->out_of_memory;
    change.out_of_memory = newest.out_of_memory && !known;
  }
  int64_t most_dropped = 0;
  match.ForEach([&](const Process& process, int sign) {
    if (process.coverage >= change.coverage) {
      change.coverage = process.coverage;
      change.coverage_reason = process.coverage_reason;
    }
    change.scanned &= process.scanned;
    change.dropped_events += sign * process.dropped_events;
    most_dropped = std::max(most_dropped, process.dropped_events);
    AddCounts(change.totals, process.totals, sign);
    change.totals.peak_bytes += sign * process.totals.peak_bytes;
    Add(change.os, process.os, sign, kProcessFields);
  });
  // Equal losses on both sides subtract to zero, which must not read as none.
  if (most_dropped > 0) {
    AddReason(FormatCount(most_dropped, "event") + " dropped, so counts may be wrong", change);
  }

  const Process nothing;
  const Process& before = match.before.empty() ? nothing : *match.before.front();
  const Process& after = match.after.empty() ? nothing : *match.after.front();
  DiffSitesAndErrors(before, after, change);
  change.suppressions = DiffByName(before.suppressions, after.suppressions, &SuppressionUse::rule,
                                   [](SuppressionUse& sum, const SuppressionUse& use, int sign) {
                                     AddTimes(sum.amount, use.amount, sign);
                                   });
  return change;
}

// What two samples caught differs by chance. Only their proven losses add up over time.
Process DiffProcess(Match<Process> match) {
  bool sampled = false;
  match.ForEach([&](const Process& one, int) { sampled |= one.coverage == Coverage::kSampled; });
  std::deque<Process> reduced;
  for (auto* side : {&match.before, &match.after}) {
    if (sampled && !side->empty())
      side->front() = &reduced.emplace_back(OnlyFindings(*side->front()));
  }
  return SubtractProcesses(match);
}

// Without a scan, any block that was live may have been lost already. So what a site has lost
// beyond those is new for certain.
void AssumeLiveBlocksWereLost(Process& earlier, const Process& later) {
  std::map<std::string, Verdicts> later_verdicts;
  for (const Site& site : later.sites) {
    if (site.verdicts) later_verdicts[ExactKey(site.stack)] = *site.verdicts;
  }
  for (Site& site : earlier.sites) {
    if (site.heap != kMallocHeap) continue;
    Amount left = site.live;
    for (Amount& amount : site.verdicts.emplace(later_verdicts[ExactKey(site.stack)]).amounts) {
      amount = {std::min(amount.blocks, left.blocks), std::min(amount.bytes, left.bytes)};
      AddTimes(left, amount, -1);
    }
  }
  earlier.scanned = true;
}

// Keeps of the earlier listing of a program only the counts that the later one goes on from.
Process BaselineFor(ListedProcess earlier, ListedProcess later) {
  const Process& now = later.process;
  Process baseline = earlier.process;
  if (baseline.is_inspected() && now.is_inspected()) return baseline;
  if (!IsSameCapture(earlier, later) ||
      (now.coverage == Coverage::kCounters && now.sites.empty())) {
    baseline = {.key = baseline.key,
                .command = baseline.command,
                .exe = baseline.exe,
                .coverage = Coverage::kCounters,
                .os = baseline.os};
  } else if (baseline.counted_since_ns != now.counted_since_ns) {
    baseline = OnlyFindings(baseline);
    baseline.dropped_events = 0;
  }
  if (!baseline.scanned && now.scanned) AssumeLiveBlocksWereLost(baseline, now);
  // All that the later one has counted came after a time without probes.
  if (baseline.coverage == Coverage::kCounters) {
    baseline.coverage = now.coverage;
    baseline.coverage_reason = now.coverage_reason;
  }
  return baseline;
}

// An inventory counts all that is there, whichever trace it belongs to.
void AddInventoryChange(const Process& before, const Process& after, Process& change) {
  if (after.has_budgeted_walk()) {
    AddExplanation(ChangeOfExplanation(before.inventory ? &*before.inventory : nullptr, after),
                   change);
  } else if (before.inventory && after.inventory) {
    change.inventory = DiffInventories(*before.inventory, *after.inventory);
  }
}

Process DiffSameProgram(ListedProcess before, ListedProcess after) {
  const bool is_backwards = IsSameCapture(before, after)
                                ? after.snapshot.monotonic_ns < before.snapshot.monotonic_ns
                                : after.snapshot.time < before.snapshot.time;
  const Process baseline = is_backwards ? BaselineFor(after, before) : BaselineFor(before, after);
  Process change = DiffProcess(
      {{is_backwards ? &before.process : &baseline}, {is_backwards ? &baseline : &after.process}});
  AddInventoryChange(before.process, after.process, change);
  if (!IsSameCapture(before, after) && change.coverage != Coverage::kCounters) {
    AddReason("the snapshots are of two traces, so only what the later one saw is counted", change);
  }
  return change;
}

Process DiffMatch(const Snapshot& before, const Snapshot& after, const Match<Process>& match) {
  if (match.paired()) {
    const ListedProcess first = {before, *match.before.front()};
    const ListedProcess second = {after, *match.after.front()};
    if (IsSameProgram(first, second)) return DiffSameProgram(first, second);
  }
  Process change = DiffProcess(match);
  const Process empty = {.inventory = Inventory{.scanned = !match.newest().has_budgeted_walk()}};
  if (!match.after.empty())
    AddInventoryChange(match.paired() ? *match.before.front() : empty, match.newest(), change);
  return change;
}

}  // namespace

Process DiffProgram(const Snapshot& before, ListedProcess after) {
  const Process* earlier = FindProgram(before, after);
  if (earlier != nullptr) return DiffSameProgram({before, *earlier}, after);
  Process change = DiffProcess({{}, {&after.process}});
  AddInventoryChange(Process(), after.process, change);
  return change;
}

Diff DiffSnapshots(const Snapshot& before, const Snapshot& after, Histories histories) {
  Diff diff{.before = Summarize(before), .after = Summarize(after)};
  Snapshot& change = diff.change;
  change = {.number = after.number,
            .name = after.name,
            .time = after.time,
            .monotonic_ns = after.monotonic_ns,
            .boot_id = after.boot_id,
            .host = after.host};
  for (const Match<Process>& match : MatchProcesses(before, after, histories)) {
    change.processes.push_back(DiffMatch(before, after, match));
    diff.presence.push_back(match.paired()        ? Presence::kBoth
                            : match.after.empty() ? Presence::kGone
                                                  : Presence::kNew);
  }
  change.cgroups = DiffByName(before.cgroups, after.cgroups, &Cgroup::path,
                              [](Cgroup& sum, const Cgroup& cgroup, int sign) {
                                Add(sum.stats, cgroup.stats, sign, kCgroupFields);
                              });
  change.machine = after.machine;
  Add(change.machine.stats, before.machine.stats, -1, kMachineFields);
  change.machine.slabs = DiffByName(before.machine.slabs, after.machine.slabs, &SlabCache::name,
                                    [](SlabCache& sum, const SlabCache& slab, int sign) {
                                      sum.objects += sign * slab.objects;
                                      sum.bytes += sign * slab.bytes;
                                    });
  return diff;
}

bool ChangesAddUp(ListedProcess before, ListedProcess after) {
  const auto basis = [](const Process& one) {
    return std::tuple(one.coverage, one.scanned,
                      one.coverage == Coverage::kSampled ? 0 : one.counted_since_ns,
                      one.coverage == Coverage::kCounters && one.sites.empty(),
                      one.has_budgeted_walk() ? one.inventory->unix_time_ns : 0);
  };
  return (IsSameCapture(before, after) || after.process.is_inspected()) &&
         basis(before.process) == basis(after.process);
}

}  // namespace mlbpf
