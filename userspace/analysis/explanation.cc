#include "analysis/explanation.h"

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "analysis/inventories.h"
#include "analysis/stack_keys.h"
#include "model/block.h"
#include "model/enum_names.h"
#include "model/inventory.h"
#include "model/site.h"
#include "model/snapshot.h"

namespace mlbpf {
namespace {

constexpr size_t kMostSitesNamed = 6;
constexpr size_t kMostLostGroups = 24;
constexpr size_t kMostLargeGroups = 12;
constexpr size_t kMostListedHolders = 8;
constexpr int64_t kLeastListed = 64 << 10;

std::string SiteKey(const Site& site) { return site.heap + "\n" + ExactKey(site.stack); }

// Finds sites by their heap and stack, and appends those that are missing.
class SiteIndex {
 public:
  explicit SiteIndex(std::vector<Site>& sites) : sites_(sites) {}

  SiteId Of(const Site& site) {
    for (; indexed_ < sites_.size(); ++indexed_)
      ids_.try_emplace(SiteKey(sites_[indexed_]), static_cast<SiteId>(indexed_));
    if (const auto known = ids_.find(SiteKey(site)); known != ids_.end()) return known->second;
    sites_.push_back({.heap = site.heap, .stack = site.stack, .estimated = true});
    return static_cast<SiteId>(sites_.size() - 1);
  }

  // Makes the inventory, which names `from`, name these sites.
  void Adopt(Inventory& inventory, const std::vector<Site>& from) {
    const auto move = [&](std::vector<GroupSite>& shares) {
      for (GroupSite& share : shares) {
        if (share.site != kHiddenSite) share.site = Of(from[static_cast<size_t>(share.site)]);
      }
    };
    for (BlockGroup& group : inventory.groups) move(group.sites);
    for (Holder& holder : inventory.holders) move(holder.sites);
  }

 private:
  std::vector<Site>& sites_;
  size_t indexed_ = 0;
  std::map<std::string, SiteId> ids_;
};

void AddShare(std::vector<GroupSite>& shares, const GroupSite& share) {
  const auto known = std::ranges::find(shares, share.site, &GroupSite::site);
  if (known == shares.end()) return shares.push_back(share);
  known->lost += share.lost;
  known->evidence = std::min(known->evidence, share.evidence);
}

// A fault only shows who touched a block, so a site that allocates it takes that one's place.
void LimitShares(const std::vector<Site>& sites, std::vector<GroupSite>& shares) {
  const auto is_touch = [&](const GroupSite& share) {
    return share.site != kHiddenSite && IsPageSite(sites[static_cast<size_t>(share.site)]);
  };
  if (!std::ranges::all_of(shares, is_touch)) std::erase_if(shares, is_touch);
  std::ranges::stable_sort(shares, std::greater(),
                           [](const GroupSite& share) { return share.lost.bytes; });
  GroupSite rest = {kHiddenSite};
  for (; shares.size() > kMostSitesNamed; shares.pop_back()) rest.lost += shares.back().lost;
  if (rest.lost.blocks > 0) shares.push_back(rest);
}

void FoldInto(const BlockGroup& group, BlockGroup& rest) {
  rest.live += group.live;
  for (const Verdict verdict : kJudgedVerdicts) {
    const bool is_doubtful = group.uncertain && IsLost({.verdict = verdict});
    (*rest.verdicts)[is_doubtful ? Verdict::kPossiblyLost : verdict] +=
        group.verdicts.value_or(Verdicts())[verdict];
  }
  if (group.uncertain) return;
  for (const GroupSite& share : group.sites) AddShare(rest.sites, share);
}

// Leaves the groups that are lost or large, and one that sums up the others.
void KeepNotable(Inventory& inventory) {
  const std::vector<BlockGroup> all = std::exchange(inventory.groups, {});
  const int64_t least = std::max(kLeastListed, inventory.memory.in_use_bytes / 100);
  std::vector<uint32_t> by_loss(all.size());
  std::iota(by_loss.begin(), by_loss.end(), 0);
  std::erase_if(by_loss, [&](uint32_t group) { return LostIn(all[group]).blocks == 0; });
  std::ranges::stable_sort(by_loss, std::greater(),
                           [&](uint32_t group) { return LostIn(all[group]).bytes; });
  by_loss.resize(std::min(by_loss.size(), kMostLostGroups));

  BlockGroup rest = {.shape = kOtherShape, .verdicts = Verdicts()};
  std::map<uint32_t, uint32_t> positions;
  for (uint32_t i = 0; i < all.size(); ++i) {
    if ((i < kMostLargeGroups && all[i].live.bytes >= least) ||
        std::ranges::count(by_loss, i) != 0) {
      positions[i] = inventory.groups.size();
      inventory.groups.push_back(all[i]);
    } else {
      inventory.unlisted_bytes = std::max(inventory.unlisted_bytes, all[i].live.bytes);
      FoldInto(all[i], rest);
    }
  }
  for (BlockGroup& group : inventory.groups) {
    std::erase_if(group.owned,
                  [&](const OwnedGroup& owned) { return !positions.contains(owned.group); });
    for (OwnedGroup& owned : group.owned) owned.group = positions[owned.group];
  }
  if (rest.live.blocks > 0) inventory.groups.push_back(std::move(rest));

  std::vector<Holder>& holders = inventory.holders;
  for (; !holders.empty() &&
         (holders.size() > kMostListedHolders || holders.back().retained.bytes < kLeastListed);
       holders.pop_back()) {
    inventory.unlisted_bytes = std::max(inventory.unlisted_bytes, holders.back().retained.bytes);
  }
}

// Sets `now`'s breakdown, and what each of its groups and holders has gained. `so_far` says whether
// those go on from `before`'s own, or start there.
void MeasureGrowth(const Inventory& before, bool so_far, Inventory& now) {
  Breakdown sum = so_far ? before.breakdown.value_or(Breakdown()) : Breakdown();
  const int64_t in_use =
      sum.lost_bytes + sum.held_bytes + now.memory.in_use_bytes - before.memory.in_use_bytes;
  sum.seconds += static_cast<double>(std::abs(now.unix_time_ns - before.unix_time_ns)) / 1e9;
  sum.grown_bytes += now.memory.total() - before.memory.total();
  sum.free_bytes += now.memory.free_bytes - before.memory.free_bytes;
  sum.managed_bytes += now.memory.managed_bytes - before.memory.managed_bytes;
  sum.untouched_bytes += now.untouched_lost_bytes - before.untouched_lost_bytes;
  int64_t lost = 0;
  for (BlockGroup& group : now.groups) {
    const auto old = std::ranges::find(before.groups, GroupKey(group), GroupKey);
    Amount gained = LossesIn(group);
    if (old != before.groups.end()) {
      AddTimes(gained, LossesIn(*old), -1);
      if (so_far) gained += old->newly_lost;
    }
    group.newly_lost = gained.blocks > 0 ? gained : Amount();
    if (!group.uncertain) lost += group.newly_lost.bytes;
  }
  sum.lost_bytes = lost - std::clamp<int64_t>(sum.untouched_bytes, 0, lost);
  sum.held_bytes = in_use - sum.lost_bytes;

  for (Holder& holder : now.holders) {
    const auto old = std::ranges::find(before.holders, HolderKey(holder), HolderKey);
    // A holder that is new may only have taken over another's blocks.
    holder.grown_bytes =
        old == before.holders.end()
            ? std::max<int64_t>(std::min(holder.retained.bytes, sum.held_bytes), 0)
            : holder.retained.bytes - old->retained.bytes + (so_far ? old->grown_bytes : 0);
  }
  now.breakdown = sum;
}

// A site that was named stays so for as long as its group or holder is there.
template <typename T>
void CarrySites(const std::vector<T>& before, std::string (*key)(const T&), std::vector<T>& now) {
  for (T& one : now) {
    const auto old = std::ranges::find(before, key(one), key);
    if (old == before.end()) continue;
    for (const GroupSite& share : old->sites) {
      if (share.site != kHiddenSite) AddShare(one.sites, {share.site, {}, share.evidence});
    }
  }
}

}  // namespace

Explanation Explain(const Explanation* earlier, Inventory walked, std::span<const Lead> leads) {
  // What was lost stays lost.
  if (!walked.scanned && earlier != nullptr && earlier->inventory.scanned) {
    Explanation kept = *earlier;
    kept.inventory.note = "a later walk failed: " + walked.note;
    return kept;
  }
  walked.by_budget = walked.beside_probes = true;
  if (!walked.scanned) return {std::move(walked)};
  std::vector<Site> sites = earlier != nullptr ? earlier->sites : std::vector<Site>();
  SiteIndex index(sites);
  for (const Lead& lead : leads) {
    AddShare(lead.is_of_holder ? walked.holders[lead.position].sites
                               : walked.groups[lead.position].sites,
             {index.Of({.heap = lead.heap, .stack = lead.stack}), lead.lost, lead.evidence});
  }
  KeepNotable(walked);
  if (earlier != nullptr && earlier->inventory.scanned) {
    const Inventory& before = earlier->inventory;
    CarrySites(before.groups, GroupKey, walked.groups);
    CarrySites(before.holders, HolderKey, walked.holders);
    MeasureGrowth(before, /*so_far=*/true, walked);
    // One that has shrunk starts afresh.
    if (walked.breakdown->grown_bytes < 0 && walked.breakdown->lost_bytes == 0) {
      walked.breakdown.reset();
      for (Holder& holder : walked.holders) holder.grown_bytes = 0;
    }
  }
  for (BlockGroup& group : walked.groups) {
    if (LossesIn(group).blocks == 0) group.sites.clear();
    LimitShares(sites, group.sites);
  }
  for (Holder& holder : walked.holders) {
    if (holder.grown_bytes < kLeastHolderGrowth) holder.sites.clear();
    LimitShares(sites, holder.sites);
  }
  Explanation explanation = {std::move(walked)};
  SiteIndex(explanation.sites).Adopt(explanation.inventory, sites);
  return explanation;
}

void AddExplanation(const Explanation& explanation, Process& process) {
  Inventory& inventory = process.inventory.emplace(explanation.inventory);
  SiteIndex(process.sites).Adopt(inventory, explanation.sites);
  // A site that has not been scanned since the walk counts less, and the group then has the rest.
  std::map<SiteId, int64_t> uncounted;
  for (BlockGroup& group : inventory.groups) {
    for (GroupSite& share : group.sites) {
      if (share.site == kHiddenSite || share.lost.blocks == 0) continue;
      int64_t& left = uncounted.try_emplace(share.site, LossesIn(process.site(share.site)).blocks)
                          .first->second;
      const int64_t blocks = std::min(share.lost.blocks, left);
      left -= blocks;
      if (blocks < share.lost.blocks)
        share.lost = {blocks, share.lost.bytes / share.lost.blocks * blocks};
    }
  }
}

Explanation ExplanationIn(const Process& process) {
  Explanation explanation = {*process.inventory};
  for (BlockGroup& group : explanation.inventory.groups) {
    group.suppressed_by.clear();
    std::erase_if(group.sites, [](const GroupSite& share) { return share.site == kHiddenSite; });
    for (GroupSite& share : group.sites) share.lost = {};
  }
  SiteIndex(explanation.sites).Adopt(explanation.inventory, process.sites);
  return explanation;
}

Explanation ChangeOfExplanation(const Inventory* before, const Process& after) {
  Inventory now = *after.inventory;
  const bool has_start = before != nullptr && before->scanned;
  if (has_start) MeasureGrowth(*before, /*so_far=*/false, now);
  Inventory change = has_start ? DiffInventories(*before, now) : now;
  if (!has_start) {
    const Breakdown sum = now.breakdown.value_or(Breakdown());
    change.memory = {.in_use_bytes = sum.lost_bytes + sum.held_bytes,
                     .free_bytes = sum.free_bytes,
                     .other_bytes = sum.unexplained_bytes()};
    std::erase_if(change.groups,
                  [](const BlockGroup& group) { return group.newly_lost.blocks == 0; });
    for (BlockGroup& group : change.groups) {
      group.live = group.verdicts.emplace()[Verdict::kDefinitelyLost] = group.newly_lost;
      group.owned.clear();
    }
    std::erase_if(change.holders, [](const Holder& holder) { return holder.grown_bytes == 0; });
    for (Holder& holder : change.holders) {
      holder.retained = {0, holder.grown_bytes};
      holder.elements = 0;
    }
  } else {
    // What only the later one lists may have been just too small for the earlier one's list.
    std::erase_if(change.groups, [&](const BlockGroup& group) {
      return LossesIn(group).blocks <= 0 &&
             std::abs(group.live.bytes) <= std::max(before->unlisted_bytes, now.unlisted_bytes);
    });
    for (BlockGroup& group : change.groups) {
      const auto same = std::ranges::find(now.groups, GroupKey(group), GroupKey);
      if (same == now.groups.end()) {
        group.newly_lost = {};
        continue;
      }
      for (const GroupSite& share : same->sites) {
        if (share.site != kHiddenSite) group.sites.push_back({share.site, {}, share.evidence});
      }
    }
    std::erase_if(change.holders, [&](const Holder& holder) {
      return std::ranges::count(now.holders, HolderKey(holder), HolderKey) == 0;
    });
  }
  Explanation explanation = {std::move(change)};
  SiteIndex(explanation.sites).Adopt(explanation.inventory, after.sites);
  return explanation;
}

}  // namespace mlbpf
