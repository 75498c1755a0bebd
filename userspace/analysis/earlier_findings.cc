#include "analysis/earlier_findings.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace mlbpf {
namespace {

constexpr Verdict kProven[] = {Verdict::kDefinitelyLost, Verdict::kIndirectlyLost};

bool HasLosses(const Site& site) {
  return site.verdicts &&
         std::ranges::any_of(kProven, [&](Verdict lost) { return (*site.verdicts)[lost].blocks; });
}

void CarryLosses(const Site& from, Site& to, Totals& totals) {
  if (!to.verdicts) to.verdicts.emplace();
  for (const Verdict verdict : kProven) {
    const Amount lost = (*from.verdicts)[verdict];
    (*to.verdicts)[verdict] += lost;
    to.live += lost;
    to.allocs += lost.blocks;
    to.allocated_bytes += lost.bytes;
    totals.live += lost;
    totals.allocs += lost.blocks;
    totals.allocated_bytes += lost.bytes;
  }
  totals.peak_bytes = std::max(totals.peak_bytes, totals.live.bytes);
}

auto IdentityOf(const MemoryError& error) {
  return std::tie(error.kind, error.heap, error.stack, error.alloc_stack, error.free_stack);
}

}  // namespace

void CarryLossNotes(const std::vector<Site>& earlier, Process& later) {
  std::map<StackRef, SiteId> losing;
  for (size_t i = 0; i < later.sites.size(); ++i) {
    if (HasLosses(later.sites[i])) losing[later.sites[i].stack] = static_cast<SiteId>(i);
  }
  for (const Site& site : earlier) {
    const auto same = HasLosses(site) ? losing.find(site.stack) : losing.end();
    if (same == losing.end()) continue;
    Site& owner = later.site(same->second);
    owner.uncertain |= site.uncertain;
    for (const OwnedLoss& loss : site.owned_losses) {
      const auto owned = losing.find(earlier[static_cast<size_t>(loss.site)].stack);
      if (owned == losing.end()) continue;
      const auto known = std::ranges::find(owner.owned_losses, owned->second, &OwnedLoss::site);
      if (known == owner.owned_losses.end()) {
        owner.owned_losses.push_back({owned->second, loss.amount});
      } else {
        known->amount += loss.amount;
      }
    }
  }
}

bool CarryFindings(const Process& earlier, Process& later) {
  std::map<StackRef, size_t> positions;
  size_t newly_lost = 0;
  for (size_t i = 0; i < later.sites.size(); ++i) {
    if (later.sites[i].heap == kMallocHeap) positions[later.sites[i].stack] = i;
    newly_lost += HasLosses(later.sites[i]);
  }
  for (const Site& site : earlier.sites) {
    if (!HasLosses(site)) continue;
    const auto [position, is_new] = positions.try_emplace(site.stack, later.sites.size());
    if (is_new)
      later.sites.push_back(
          {.stack = site.stack, .estimated = true, .suppressed_by = site.suppressed_by});
    Site& same = later.sites[position->second];
    newly_lost -= HasLosses(same);
    CarryLosses(site, same, later.totals);
    later.scanned = true;
  }
  CarryLossNotes(earlier.sites, later);
  for (const MemoryError& error : earlier.errors) {
    const auto same = std::ranges::find(later.errors, IdentityOf(error), IdentityOf);
    if (same == later.errors.end()) {
      later.errors.push_back(error);
    } else {
      same->count += error.count;
    }
  }
  return newly_lost > 0;
}

bool HasLossesOrErrors(const Process& process) {
  return !process.errors.empty() || std::ranges::any_of(process.sites, HasLosses);
}

Process OnlyFindings(const Process& process) {
  Process findings = process;
  findings.sites.clear();
  findings.errors.clear();
  findings.layouts.clear();
  findings.inventory.reset();
  findings.totals = {};
  findings.scanned = true;
  CarryFindings(process, findings);
  return findings;
}

}  // namespace mlbpf
