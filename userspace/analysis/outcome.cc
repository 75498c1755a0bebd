#include "analysis/outcome.h"

#include <algorithm>

#include "analysis/inventories.h"
#include "analysis/summary.h"
#include "analysis/unjudged_memory.h"
#include "base/units.h"
#include "model/enum_names.h"

namespace mlbpf {
namespace {

constexpr char kSomeAreUncertain[] = "some findings are uncertain";

void AddLostGroups(const Inventory& inventory, Outcome& outcome) {
  if (inventory.by_budget) {
    (HasOnlyMinorLoss(inventory) ? outcome.minor_lost : outcome.lost) += UntracedLossIn(inventory);
    if (const Breakdown sum = inventory.breakdown.value_or(Breakdown()); sum.seconds > 0)
      outcome.lost_per_second =
          std::max<int64_t>(sum.lost_bytes + sum.untouched_bytes, 0) / sum.seconds;
    return;
  }
  const Amount scattered = ScatteredLoss(inventory);
  outcome.lost += scattered;
  outcome.uncertain_lost += {-scattered.blocks, -scattered.bytes};
  for (const BlockGroup& group : inventory.groups) {
    const Amount lost = UntracedLossIn(group);
    if (lost.blocks <= 0) continue;
    if (!inventory.beside_probes) {
      (group.uncertain ? outcome.uncertain_lost : outcome.lost) += lost;
    } else if (!group.uncertain) {
      outcome.older_lost += lost;
    }
  }
}

void AddFindings(const Process& process, Outcome& outcome) {
  outcome.out_of_memory = process.out_of_memory;
  if (process.out_of_memory) outcome.findings.emplace_back(kOutOfMemoryFinding);
  if (process.inventory) AddLostGroups(*process.inventory, outcome);
  for (const Site& site : process.sites) {
    const Amount lost = LostAt(site);
    if (lost.blocks <= 0 || StandsForGroup(process, site)) continue;
    (site.uncertain ? outcome.uncertain_lost : outcome.lost) += lost;
    // A cache's site may have lost one block among many.
    if (site.growing && !site.uncertain && site.live.bytes > 0)
      outcome.lost_per_second += site.growth_per_second * lost.bytes / site.live.bytes;
  }
  if (outcome.lost.blocks > 0) outcome.findings.emplace_back(kLeakFinding);
  for (const MemoryError& error : process.errors) {
    if (error.count <= 0) continue;
    (error.uncertain ? outcome.uncertain_errors : outcome.errors) += error.count;
    const std::string kind = NameOf(error.kind);
    if (!error.uncertain && std::ranges::count(outcome.findings, kind) == 0) {
      outcome.findings.push_back(kind);
    }
  }
}

// These two give an empty text if the check is better than that.
std::string WhyFailed(const Process& process) {
  if (process.is_inspected() && !WasWalked(process)) {
    return "it could not be inspected: " + process.inventory->note;
  }
  if (process.trace_failed && process.chosen_by == ChosenBy::kUser) {
    return "it could not be traced: " + process.coverage_reason;
  }
  if (process.scan_failed && process.chosen_by != ChosenBy::kNobody) {
    return (process.is_inspected() ? "" : "its scan failed: ") + process.scan_note;
  }
  return process.dropped_events > 0 ? FormatCount(process.dropped_events, "event") + " dropped"
                                    : "";
}

std::string WhyPartial(const Process& process, const Outcome& outcome) {
  if (process.is_inspected()) {
    if (!process.inventory->note.empty()) return process.inventory->note;
    return outcome.unjudged.empty() && outcome.has_doubts() ? kSomeAreUncertain : outcome.unjudged;
  }
  if (process.coverage == Coverage::kCounters || process.trace_failed) {
    return "it was not traced: " + process.coverage_reason;
  }
  if (process.coverage == Coverage::kSampled) return "it was traced only in short windows";
  if (!process.scan_note.empty()) return process.scan_note;
  if (!process.scanned) return "it was not scanned";
  if (!outcome.unjudged.empty()) return outcome.unjudged;
  if (outcome.has_doubts()) return kSomeAreUncertain;
  return process.blind_spot;
}

// T is a Site or a BlockGroup.
template <typename T>
bool BlocksHave(const T& blocks, FailOn what) {
  if (!blocks.suppressed_by.empty()) return false;
  if (what == FailOn::kUnfreed) return blocks.live.blocks > 0;
  static_assert(static_cast<int>(FailOn::kReachable) == static_cast<int>(Verdict::kReachable));
  const auto verdict = static_cast<Verdict>(what);
  if (blocks.uncertain && IsLost({.verdict = verdict})) return false;
  return blocks.verdicts && (*blocks.verdicts)[verdict].blocks > 0;
}

bool Has(const Process& process, const Outcome& outcome, FailOn what) {
  if (what == FailOn::kErrors) return outcome.errors > 0 || outcome.out_of_memory;
  if (what == FailOn::kDropped) return process.dropped_events > 0;
  if (what == FailOn::kUnchecked) return outcome.check == Completeness::kPartial;
  if (what == FailOn::kOlder) return outcome.older_lost.blocks + outcome.minor_lost.blocks > 0;
  if (what == FailOn::kGrowing) {
    return outcome.growing || std::ranges::any_of(process.sites, [](const Site& site) {
             return site.growing && site.suppressed_by.empty();
           });
  }
  if (what == FailOn::kDefinitelyLost && process.is_inspected() &&
      ScatteredLoss(*process.inventory).blocks > 0)
    return true;
  const auto have = [&](const auto& blocks) { return BlocksHave(blocks, what); };
  const auto group_has = [&](const BlockGroup& group) {
    return UntracedLossIn(group).blocks > 0 && have(group);
  };
  if (what <= FailOn::kIndirectlyLost && process.has_budgeted_walk() &&
      !HasOnlyMinorLoss(*process.inventory) &&
      std::ranges::any_of(process.inventory->groups, group_has)) {
    return true;
  }
  const auto site_has = [&](const Site& site) {
    return !IsPageSite(site) && !IsProfileSite(site) && have(site);
  };
  return process.is_inspected() ? std::ranges::any_of(process.inventory->groups, have)
                                : std::ranges::any_of(process.sites, site_has);
}

}  // namespace

Outcome OutcomeOf(const Process& process) {
  Outcome outcome = {.growing = process.growth.growing(),
                     .growth_per_second = process.growth.bytes_per_second};
  AddFindings(process, outcome);
  UnjudgedMemory unjudged = FindUnjudgedMemory(process);
  outcome.unjudged = std::move(unjudged.text);
  outcome.unjudged_bytes = unjudged.bytes;
  if (outcome.reason = WhyFailed(process); !outcome.reason.empty()) {
    outcome.check = Completeness::kFailed;
  } else if (outcome.reason = WhyPartial(process, outcome); !outcome.reason.empty()) {
    outcome.check = Completeness::kPartial;
  }
  return outcome;
}

int ExitStatusOf(const Snapshot& snapshot, const ExitPolicy& policy) {
  bool has_findings = false;
  bool has_failed = !snapshot.failure.empty();
  for (const Process& process : snapshot.processes) {
    const Outcome outcome = OutcomeOf(process);
    has_failed |= outcome.check == Completeness::kFailed;
    for (const FailOn what : policy.fail_on) has_findings |= Has(process, outcome, what);
  }
  // With --error-exitcode 0, findings must not hide a failure.
  if (has_findings && policy.findings_status != kExitClean) return policy.findings_status;
  return has_failed ? kExitFailure : kExitClean;
}

}  // namespace mlbpf
