#include "report/inventory_json.h"

#include <vector>

#include "analysis/inventories.h"
#include "model/enum_names.h"

namespace mlbpf {
namespace {

ApiJson SitesJson(const std::vector<GroupSite>& shares,
                  absl::FunctionRef<ApiJson(SiteId)> position) {
  ApiJson sites = ApiJson::array();
  for (const GroupSite& share : shares) {
    if (share.site != kHiddenSite)
      sites.push_back({{"site", position(share.site)}, {"evidence", NameOf(share.evidence)}});
  }
  return sites;
}

ApiJson BreakdownJson(const Breakdown& breakdown) {
  return {
      {"seconds", breakdown.seconds},       {"grown_bytes", breakdown.grown_bytes},
      {"lost_bytes", breakdown.lost_bytes}, {"held_bytes", breakdown.held_bytes},
      {"free_bytes", breakdown.free_bytes}, {"unexplained_bytes", breakdown.unexplained_bytes()}};
}

ApiJson GroupJson(const BlockGroup& group, const Inventory& inventory,
                  absl::FunctionRef<ApiJson(SiteId)> position) {
  ApiJson json;
  json["type"] = TextOrNull(group.type);
  json["shape"] = TextOrNull(group.shape);
  json["element"] = TextOrNull(group.element);
  json["block_bytes"] = group.block_bytes;
  json["live_blocks"] = group.live.blocks;
  json["live_bytes"] = group.live.bytes;
  json["uncertain"] = group.uncertain;
  if (group.verdicts) json["verdicts"] = VerdictsJson(*group.verdicts);
  if (inventory.beside_probes && !inventory.by_budget)
    json["older_loss"] = AmountJson(UntracedLossIn(group));
  if (inventory.breakdown) json["newly_lost"] = AmountJson(group.newly_lost);
  if (!group.suppressed_by.empty()) json["suppressed_by"] = group.suppressed_by;
  for (const OwnedGroup& owned : group.owned)
    json["owned_losses"].emplace_back(AmountJson(owned.amount))["group"] = owned.group;
  json["sites"] = SitesJson(group.sites, position);
  return json;
}

ApiJson HolderJson(const Holder& holder) {
  ApiJson json;
  json["root"] = holder.root;
  json["module"] = TextOrNull(holder.module);
  if (!holder.shared_with.empty()) json["shared_with"] = holder.shared_with;
  json["retained_blocks"] = holder.retained.blocks;
  json["retained_bytes"] = holder.retained.bytes;
  json["path"] = holder.path;
  json["container"] = TextOrNull(holder.container);
  json["element"] = TextOrNull(holder.element);
  json["elements"] = holder.elements;
  return json;
}

}  // namespace

ApiJson VerdictsJson(const Verdicts& verdicts) {
  ApiJson json;
  for (const Verdict verdict : kJudgedVerdicts)
    json[NameOf(verdict)] = AmountJson(verdicts[verdict]);
  return json;
}

ApiJson InventoryJson(const Inventory& inventory, absl::FunctionRef<ApiJson(SiteId)> position) {
  ApiJson json;
  json["time"] = TimeJson(absl::FromUnixNanos(inventory.unix_time_ns));
  json["allocators"] = inventory.allocators;
  json["not_walked"] = inventory.unwalked;
  json["scanned"] = inventory.scanned;
  json["judged_share"] = inventory.judged_share;
  json["note"] = TextOrNull(inventory.note);
  for (const auto& [name, member] : kMemoryUseFields)
    json["memory"][name] = inventory.memory.*member;
  if (inventory.breakdown) json["breakdown"] = BreakdownJson(*inventory.breakdown);
  json["scattered_loss"] = AmountJson(ScatteredLoss(inventory));
  json["fragmented"] = IsFragmented(inventory);
  json["thread_arenas"] = inventory.thread_arenas;
  json["thread_arena_free_bytes"] = inventory.thread_arena_free_bytes;
  for (const char* list : {"groups", "holders", "shared_holders"}) json[list] = ApiJson::array();
  for (const BlockGroup& group : inventory.groups)
    json["groups"].push_back(GroupJson(group, inventory, position));
  for (const Holder& holder : inventory.holders) {
    ApiJson& entry = json[holder.shared_with.empty() ? "holders" : "shared_holders"].emplace_back(
        HolderJson(holder));
    if (inventory.breakdown) entry["grown_bytes"] = holder.grown_bytes;
    if (inventory.by_budget) entry["sites"] = SitesJson(holder.sites, position);
  }
  return json;
}

}  // namespace mlbpf
