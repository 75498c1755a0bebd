#include "report/site_lists.h"

#include "analysis/inventories.h"

namespace mlbpf {
namespace {

Amount Less(Amount amount, const Amount& part) { return amount += {-part.blocks, -part.bytes}; }

}  // namespace

SiteLists::SiteLists(const Process& process, SortOrder order) {
  std::map<SiteId, Amount> shown_under_owner;
  for (const Site& site : process.sites) {
    if (!site.suppressed_by.empty()) continue;
    for (const OwnedLoss& loss : site.owned_losses) shown_under_owner[loss.site] += loss.amount;
  }
  for (const auto& [id, live] : RankedSites(process, order)) {
    const Site& site = process.site(id);
    const auto add = [id = id](std::vector<RankedSite>& list, Amount amount) {
      if (amount.blocks > 0) list.push_back({id, amount});
    };
    if (IsPageSite(site)) {
      add(touched, live);
      continue;
    }
    const Verdicts verdicts = site.verdicts.value_or(Verdicts{});
    Amount rest = live;
    for (const Amount& amount : verdicts.amounts) rest = Less(rest, amount);
    add(reachable, verdicts[Verdict::kReachable]);
    if (!site.suppressed_by.empty()) {
      add(suppressed, Less(live, verdicts[Verdict::kReachable]));
      continue;
    }
    Amount lost = verdicts[Verdict::kDefinitelyLost];
    // A leak ranks by all that mending it would give back.
    for (const OwnedLoss& loss : site.owned_losses) lost += loss.amount;
    add(leaks, lost);
    add(indirect, Less(verdicts[Verdict::kIndirectlyLost], shown_under_owner[id]));
    add(possible, verdicts[Verdict::kPossiblyLost]);
    // Beside a walk, what a sample happened to leave unfreed is no evidence.
    const bool is_quiet = site.verdicts || (site.heap == kMallocHeap && IsExplainedByWalk(process));
    if (rest.blocks > 0) add(is_quiet ? unjudged : unfreed[site.heap], rest);
  }
  for (auto* list : {&leaks, &indirect, &possible, &reachable, &suppressed, &unjudged}) {
    Rank(*list, order);
  }
}

Amount Sum(std::span<const RankedSite> shares) {
  Amount sum;
  for (const RankedSite& share : shares) sum += share.amount;
  return sum;
}

}  // namespace mlbpf
