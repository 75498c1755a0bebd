#include "report/site_lists.h"

#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/frame_roles.h"
#include "analysis/inventories.h"

namespace mlbpf {
namespace {

Amount Less(Amount amount, const Amount& part) { return amount += {-part.blocks, -part.bytes}; }

void MergeLeaks(const Process& process, SortOrder order, SiteLists& lists) {
  Rank(lists.leaks, order);
  std::map<std::string, SiteId> largest_of_cause;
  lists.leaks = SumByKey(lists.leaks, order, [&](SiteId id) {
    std::string cause = CauseOf(process, id);
    lists.leak_sites[largest_of_cause.try_emplace(cause, id).first->second].push_back(
        {id, process.site(id).verdicts.value_or(Verdicts{})[Verdict::kDefinitelyLost]});
    return cause;
  });
}

}  // namespace

std::string CauseOf(const Process& process, SiteId id) {
  const Site& site = process.site(id);
  const std::optional<Call> headline = HeadlineOf(*site.stack);
  if (!headline) return absl::StrCat(static_cast<uint32_t>(id));
  const Call& call = *headline;
  const Location& place = *call.location;
  const Module module = call.frame->module ? *call.frame->module : Module();
  return absl::StrJoin(
      std::make_tuple(site.heap, site.uncertain, site.estimated, module.path, place.function,
                      place.file, place.line != 0 ? place.line : call.frame->offset),
      "\n");
}

std::vector<RankedSite> SumByKey(std::span<const RankedSite> shares, SortOrder order,
                                 absl::FunctionRef<std::string(SiteId)> key_of) {
  std::vector<RankedSite> sums;
  std::map<std::string, size_t> positions;
  for (const RankedSite& share : shares) {
    const auto [entry, is_new] = positions.try_emplace(key_of(share.site), sums.size());
    if (is_new) sums.push_back({share.site, {}});
    sums[entry->second].amount += share.amount;
  }
  Rank(sums, order);
  return sums;
}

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
    if (IsPageSite(site) || IsProfileSite(site)) {
      add(IsPageSite(site) ? touched : profiled, live);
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
  MergeLeaks(process, order, *this);
  for (auto* list : {&indirect, &possible, &reachable, &suppressed, &unjudged}) {
    Rank(*list, order);
  }
}

Amount Sum(std::span<const RankedSite> shares) {
  Amount sum;
  for (const RankedSite& share : shares) sum += share.amount;
  return sum;
}

}  // namespace mlbpf
