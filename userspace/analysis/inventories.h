// Pure functions on inventories.
#pragma once

#include <cstdint>
#include <string>

#include "model/block.h"
#include "model/inventory.h"
#include "model/site.h"
#include "model/snapshot.h"

namespace mlbpf {

// These are equal for the groups or holders of two inventories that stand for the same blocks.
std::string GroupKey(const BlockGroup& group);
std::string HolderKey(const Holder& holder);
// "billing::Basket", or for that many blocks without a type, "list nodes of 56 bytes".
std::string GroupName(const BlockGroup& group, int64_t count, bool with_size = true);

// Definitely and indirectly, unless a rule suppresses the group.
Amount LostIn(const BlockGroup& group);
// The part of that which no probe saw being allocated.
Amount UntracedLossIn(const BlockGroup& group);
// Groups that are each too small to be certain may together be more than the registers could hold.
// This is what they have lost even if those hold the largest blocks, or nothing if that is little.
Amount ScatteredLoss(const Inventory& inventory);

// What the groups have lost for certain, and no site counts.
Amount UntracedLossIn(const Inventory& inventory);
// Many programs lose a few blocks as they start. Under a budget a loss is minor if it is small, has
// not grown, and no window has seen it being made.
bool HasOnlyMinorLoss(const Inventory& inventory);
inline constexpr int64_t kNotableLoss = 64 << 10;
Amount LiveIn(const Inventory& inventory);
// Whether a walk has judged the blocks of all its allocators.
bool WasWalked(const Process& process);
// The reason for the coverage of a process that `run` has checked without privilege.
inline constexpr char kWalkedWithoutBpf[] = "stacks and bad frees need BPF";
inline bool WasWalkedByRun(const Process& process) {
  return process.is_inspected() && process.coverage_reason == kWalkedWithoutBpf;
}
inline constexpr char kLossesNeedStacks[] =
    "its losses cannot be judged, since the suppression rules need stacks, and those need BPF";
// It is not traced now, and a budget's walk says more of its blocks than any sample.
inline bool IsExplainedByWalk(const Process& process) {
  return process.coverage >= Coverage::kSampled && process.has_budgeted_walk() &&
         WasWalked(process);
}

inline constexpr int64_t kLeastFragmentedBytes = 4 << 20;
// Whether so much is free but resident that it is worth a reader's time.
bool IsFragmented(const Inventory& inventory);

// Each amount is that of `after` less that of `before`. What did not change is left out.
Inventory DiffInventories(const Inventory& before, const Inventory& after);

// The heap in which exports and the page show the groups of a process that was also traced.
inline constexpr char kInventoryHeap[] = "inventory";
// For outputs that know only sites: it adds one for each group, with the group's name for a stack.
// Those of an inspected process are in the malloc heap.
void AddGroupsAsSites(Snapshot& snapshot);
inline bool StandsForGroup(const Process& process, const Site& site) {
  return process.is_inspected() || (process.inventory && site.heap == kInventoryHeap);
}

}  // namespace mlbpf
