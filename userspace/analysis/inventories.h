// Pure functions on inventories.
#pragma once

#include <cstdint>
#include <string>

#include "model/block.h"
#include "model/inventory.h"
#include "model/site.h"
#include "model/snapshot.h"

namespace mlbpf {

// It is equal for the groups of two inventories that stand for the same blocks.
std::string GroupKey(const BlockGroup& group);
// "billing::Basket", or for that many blocks without a type, "list nodes of 56 bytes".
std::string GroupName(const BlockGroup& group, int64_t count, bool with_size = true);

// Definitely and indirectly, unless a rule suppresses the group.
Amount LostIn(const BlockGroup& group);
// The part of that which no probe saw being allocated.
Amount UntracedLossIn(const BlockGroup& group);
// Groups that are each too small to be certain may together be more than the registers could hold.
// This is what they have lost even if those hold the largest blocks, or nothing if that is little.
Amount ScatteredLoss(const Inventory& inventory);
Amount LiveIn(const Inventory& inventory);
// Whether a walk has judged the blocks of all its allocators.
bool WasWalked(const Process& process);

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
