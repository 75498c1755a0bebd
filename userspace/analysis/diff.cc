#include "analysis/diff.h"

#include <algorithm>
#include <deque>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "analysis/carry.h"
#include "analysis/stack_keys.h"
#include "base/units.h"
#include "model/words.h"

namespace mlbpf {
namespace {

// The items of each side that stand for the same thing.
template <typename T>
struct Match {
  std::vector<const T*> before;
  std::vector<const T*> after;

  bool paired() const { return !before.empty() && !after.empty(); }
  const T& newest() const { return after.empty() ? *before.front() : *after.front(); }
  // Calls `add(item, sign)` so that the sum is the change.
  void ForEach(const std::function<void(const T&, int)>& add) const {
    for (const T* item : before) add(*item, -1);
    for (const T* item : after) add(*item, +1);
  }
};

// Matches items by ever looser keys. Each round sees only what the earlier ones left.
template <typename T>
class Matcher {
 public:
  using Key = std::function<std::string(const T&)>;

  Matcher(const std::vector<T>& before, const std::vector<T>& after) {
    for (const T& item : before) rest_.before.push_back(&item);
    for (const T& item : after) rest_.after.push_back(&item);
  }

  // The groups that have items on both sides.
  std::vector<Match<T>> Take(const Key& key) {
    if (!rest_.paired()) return {};
    std::vector<Match<T>> taken;
    for (Match<T>& group : TakeRest(key)) {
      if (group.paired()) {
        taken.push_back(std::move(group));
      } else {
        PutBack(group);
      }
    }
    return taken;
  }

  // All groups, in the order of the second side and then of the first.
  std::vector<Match<T>> TakeRest(const Key& key) {
    std::vector<Match<T>> groups;
    absl::flat_hash_map<std::string, size_t> positions;
    for (const auto side : {&Match<T>::after, &Match<T>::before}) {
      for (const T* item : std::exchange(rest_.*side, {})) {
        const auto [position, is_new] = positions.try_emplace(key(*item), groups.size());
        if (is_new) groups.emplace_back();
        (groups[position->second].*side).push_back(item);
      }
    }
    return groups;
  }

  void PutBack(const Match<T>& group) {
    rest_.before.insert(rest_.before.end(), group.before.begin(), group.before.end());
    rest_.after.insert(rest_.after.end(), group.after.begin(), group.after.end());
  }

 private:
  Match<T> rest_;
};

// Pairs a group's items in their order, and leaves in it those that have no partner.
template <typename T>
void PairOff(Match<T>& group, std::vector<Match<T>>& pairs) {
  const size_t count = std::min(group.before.size(), group.after.size());
  for (size_t i = 0; i < count; ++i) pairs.push_back({{group.before[i]}, {group.after[i]}});
  group.before.erase(group.before.begin(), group.before.begin() + count);
  group.after.erase(group.after.begin(), group.after.begin() + count);
}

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

void Add(Amount& sum, const Amount& amount, int sign) {
  sum += {sign * amount.blocks, sign * amount.bytes};
}

template <typename Figures, size_t kCount>
void Add(Figures& sum, const Figures& figures, int sign, const Field<Figures> (&fields)[kCount]) {
  for (const Field<Figures>& field : fields) sum.*field.member += sign * figures.*field.member;
}

// T is a Site or Totals.
template <typename T>
void AddCounts(T& sum, const T& counts, int sign) {
  sum.allocs += sign * counts.allocs;
  sum.frees += sign * counts.frees;
  sum.allocated_bytes += sign * counts.allocated_bytes;
  Add(sum.live, counts.live, sign);
}

// The change of things that a name identifies. `add(sum, item, sign)` adds their figures.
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
      Add(sum->live, cache.live, sign);
    }
    if (!both_scanned || !site.verdicts) return;
    if (!change.verdicts) change.verdicts.emplace();
    for (const Verdict verdict : kJudgedVerdicts) {
      Add((*change.verdicts)[verdict], (*site.verdicts)[verdict], sign);
    }
  });
  return change;
}

void DiffSitesAndErrors(const Process& before, const Process& after, Process& change) {
  const RebuildKeys rebuild(before, after);
  const auto site_key = [](const Site& site, auto key) {
    return site.heap + "\n" + key(site.stack);
  };
  for (const Match<Site>& match : MatchByStacks(before.sites, after.sites, rebuild, site_key)) {
    change.sites.push_back(DiffSite(match, change.scanned));
  }
  const auto error_key = [](const Finding& error, auto key) {
    return absl::StrCat(NameOf(error.kind), "\n", error.heap, "\n", key(error.stack), "|",
                        key(error.alloc_stack), "|", key(error.free_stack));
  };
  for (const auto& match : MatchByStacks(before.errors, after.errors, rebuild, error_key)) {
    Finding error = match.newest();
    error.count = 0;
    match.ForEach([&](const Finding& one, int sign) { error.count += sign * one.count; });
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
                 .cgroup = newest.cgroup};
  if (!match.after.empty()) {
    change.growth = newest.growth;
    // A capture's later snapshots still hold the killed process, which is no news.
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
    absl::StrAppend(&change.coverage_reason, change.coverage_reason.empty() ? "" : "; ",
                    FormatCount(most_dropped, "event"), " dropped, so counts may be wrong");
  }

  const Process nothing;
  const Process& before = match.before.empty() ? nothing : *match.before.front();
  const Process& after = match.after.empty() ? nothing : *match.after.front();
  DiffSitesAndErrors(before, after, change);
  change.suppressions = DiffByName(before.suppressions, after.suppressions, &SuppressionUse::rule,
                                   [](SuppressionUse& sum, const SuppressionUse& use, int sign) {
                                     Add(sum.amount, use.amount, sign);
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

std::vector<Match<Process>> MatchProcesses(const Snapshot& before, const Snapshot& after) {
  const auto identity = [](const Process& process) {
    return absl::StrCat(process.key.pid, " ", process.key.generation, " ", process.exe);
  };
  const auto program = [](const Process& process) { return process.exe + "\n" + process.command; };
  std::vector<Matcher<Process>::Key> keys = {identity, program, &Process::command};
  // Two builds of a program often lie side by side under two names.
  if (before.processes.size() == 1 && after.processes.size() == 1) {
    keys.emplace_back([](const Process&) { return ""; });
  }
  Matcher<Process> matcher(before.processes, after.processes);
  std::vector<Match<Process>> matches;
  for (const auto& key : keys) {
    for (Match<Process>& group : matcher.Take(key)) {
      for (auto* side : {&group.before, &group.after}) std::ranges::sort(*side);
      PairOff(group, matches);
      matcher.PutBack(group);
    }
  }
  std::ranges::move(matcher.TakeRest(identity), std::back_inserter(matches));
  std::ranges::stable_sort(matches, {}, [](const Match<Process>& match) {
    return std::pair(match.after.empty(), &match.newest());
  });
  return matches;
}

}  // namespace

Diff DiffSnapshots(const Snapshot& before, const Snapshot& after) {
  Diff diff{.before = Summarize(before), .after = Summarize(after)};
  Snapshot& change = diff.change;
  change = {.number = after.number,
            .name = after.name,
            .time = after.time,
            .monotonic_ns = after.monotonic_ns};
  for (const Match<Process>& match : MatchProcesses(before, after)) {
    change.processes.push_back(DiffProcess(match));
    diff.presence.push_back(match.paired()        ? Presence::kBoth
                            : match.after.empty() ? Presence::kGone
                                                  : Presence::kNew);
  }
  change.cgroups = DiffByName(before.cgroups, after.cgroups, &Cgroup::path,
                              [](Cgroup& sum, const Cgroup& cgroup, int sign) {
                                Add(sum.figures, cgroup.figures, sign, kCgroupFields);
                              });
  change.machine = after.machine;
  Add(change.machine.figures, before.machine.figures, -1, kMachineFields);
  change.machine.slabs = DiffByName(before.machine.slabs, after.machine.slabs, &SlabCache::name,
                                    [](SlabCache& sum, const SlabCache& slab, int sign) {
                                      sum.objects += sign * slab.objects;
                                      sum.bytes += sign * slab.bytes;
                                    });
  return diff;
}

}  // namespace mlbpf
