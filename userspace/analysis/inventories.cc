#include "analysis/inventories.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "analysis/matcher.h"
#include "base/units.h"
#include "model/stack.h"

namespace mlbpf {
namespace {

int64_t TracedBlocksIn(const BlockGroup& group) {
  return LostIn(group).blocks - UntracedLossIn(group).blocks;
}

BlockGroup DiffGroup(const Match<BlockGroup>& match) {
  BlockGroup change = match.newest();
  change.live = {};
  change.verdicts.emplace();
  change.owned.clear();
  change.sites.clear();
  Amount traced;
  match.ForEach([&](const BlockGroup& group, int sign) {
    AddTimes(change.live, group.live, sign);
    for (const GroupSite& share : group.sites) AddTimes(traced, share.lost, sign);
    for (size_t i = 0; group.verdicts && i < group.verdicts->amounts.size(); ++i) {
      AddTimes(change.verdicts->amounts[i], group.verdicts->amounts[i], sign);
    }
  });
  // A diff has sites of its own.
  if (traced != Amount{}) change.sites.push_back({kHiddenSite, traced});
  return change;
}

Holder DiffHolder(const Match<Holder>& match) {
  Holder change = match.newest();
  change.retained = {};
  change.elements = 0;
  match.ForEach([&](const Holder& holder, int sign) {
    AddTimes(change.retained, holder.retained, sign);
    if (holder.element == change.element) change.elements += sign * holder.elements;
  });
  return change;
}

}  // namespace

std::string GroupKey(const BlockGroup& group) {
  return group.type.empty()
             ? absl::StrCat(group.block_bytes, "\n", group.shape, "\n", group.element)
             : "\n" + group.type;
}

std::string HolderKey(const Holder& holder) {
  return absl::StrCat(holder.root, "\n", holder.module, "\n", holder.shared_with);
}

std::string GroupName(const BlockGroup& group, int64_t count, bool with_size) {
  if (!group.type.empty()) return group.type;
  if (group.shape == kOtherShape) return count == 1 ? "other block" : "other blocks";
  std::string name = group.shape.empty()     ? "block"
                     : group.shape == "text" ? "text block"
                                             : group.shape;
  // The noun of "array of pointers" comes first.
  const size_t of = name.find(" of ");
  if (count != 1) name.insert(std::min(of, name.size()), "s");
  const std::string size = group.block_bytes < (1 << 20) ? FormatCount(group.block_bytes, "byte")
                                                         : FormatSize(group.block_bytes);
  if (with_size) name += of == name.npos ? " of " + size : " (" + size + ")";
  return group.element.empty() ? name : name + " with " + group.element;
}

Amount LostIn(const BlockGroup& group) {
  return group.suppressed_by.empty() ? LossesIn(group) : Amount();
}

Amount UntracedLossIn(const BlockGroup& group) {
  if (!group.suppressed_by.empty()) return {};
  Amount lost = LostIn(group);
  for (const GroupSite& share : group.sites) AddTimes(lost, share.lost, -1);
  return lost;
}

Amount ScatteredLoss(const Inventory& inventory) {
  constexpr int64_t kLeastBytes = 1 << 20;
  if (!inventory.unread_registers || inventory.beside_probes) return {};
  std::vector<Amount> losses;
  for (const BlockGroup& group : inventory.groups) {
    const Amount separate = group.verdicts.value_or(Verdicts())[Verdict::kDefinitelyLost];
    if (group.uncertain && group.suppressed_by.empty() && separate.blocks > 0)
      losses.push_back(separate);
  }
  std::ranges::sort(losses, std::greater(),
                    [](const Amount& loss) { return loss.bytes / loss.blocks; });
  int64_t registers = *inventory.unread_registers;
  Amount lost;
  for (const Amount& loss : losses) {
    const int64_t held = std::min(registers, loss.blocks);
    registers -= held;
    lost += {loss.blocks - held, loss.bytes / loss.blocks * (loss.blocks - held)};
  }
  return lost.blocks > *inventory.unread_registers && lost.bytes >= kLeastBytes ? lost : Amount();
}

Amount UntracedLossIn(const Inventory& inventory) {
  Amount sum;
  for (const BlockGroup& group : inventory.groups) {
    if (const Amount lost = UntracedLossIn(group); lost.blocks > 0 && !group.uncertain) sum += lost;
  }
  return sum;
}

bool HasOnlyMinorLoss(const Inventory& inventory) {
  const auto goes_on = [](const BlockGroup& group) {
    return !group.uncertain && UntracedLossIn(group).blocks > 0 &&
           (group.newly_lost.blocks > TracedBlocksIn(group) ||
            std::ranges::count(group.sites, Evidence::kLikely, &GroupSite::evidence) != 0);
  };
  return inventory.by_budget && UntracedLossIn(inventory).bytes < kNotableLoss &&
         std::ranges::none_of(inventory.groups, goes_on);
}

Amount LiveIn(const Inventory& inventory) {
  Amount live;
  for (const BlockGroup& group : inventory.groups) live += group.live;
  return live;
}

bool WasWalked(const Process& process) {
  return process.inventory && process.inventory->scanned && process.inventory->unwalked.empty();
}

bool IsFragmented(const Inventory& inventory) {
  return inventory.memory.free_bytes >=
         std::max(kLeastFragmentedBytes, inventory.memory.total() / 5);
}

Inventory DiffInventories(const Inventory& before, const Inventory& after) {
  Inventory change = after;
  for (const auto& field : kMemoryUseFields)
    change.memory.*field.member -= before.memory.*field.member;
  change.thread_arena_free_bytes -= before.thread_arena_free_bytes;
  change.groups.clear();
  change.holders.clear();
  if (!before.scanned || !after.scanned) {
    change.scanned = false;
    if (change.note.empty()) change.note = before.note;
    return change;
  }
  for (const auto& match : Matcher<BlockGroup>(before.groups, after.groups).TakeRest(GroupKey)) {
    BlockGroup group = DiffGroup(match);
    if (group.live != Amount{} || LostIn(group) != Amount{})
      change.groups.push_back(std::move(group));
  }
  for (const auto& match : Matcher<Holder>(before.holders, after.holders).TakeRest(HolderKey)) {
    Holder holder = DiffHolder(match);
    if (holder.retained != Amount{}) change.holders.push_back(std::move(holder));
  }
  std::ranges::stable_sort(change.groups, std::greater(),
                           [](const BlockGroup& group) { return group.live.bytes; });
  std::ranges::stable_sort(change.holders, std::greater(),
                           [](const Holder& holder) { return holder.retained.bytes; });
  return change;
}

void AddGroupsAsSites(Snapshot& snapshot) {
  for (Process& process : snapshot.processes) {
    if (!process.inventory) continue;
    for (const BlockGroup& group : process.inventory->groups) {
      const Frame frame = {.locations = {{.function = GroupName(group, 1)}}};
      process.sites.push_back(
          {.heap = process.is_inspected() ? kMallocHeap : kInventoryHeap,
           .stack = std::make_shared<Stack>(Stack{{std::make_shared<Frame>(frame)}}),
           .allocs = group.live.blocks,
           .allocated_bytes = group.live.bytes,
           .live = group.live,
           .uncertain = group.uncertain,
           .verdicts = group.verdicts,
           .suppressed_by = group.suppressed_by});
    }
  }
}

}  // namespace mlbpf
