// What the walks of one process have found under a budget: the latest inventory, how it differs
// from the first, and the sites behind its losses and its growing holders.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/block.h"
#include "model/inventory.h"
#include "model/site.h"
#include "model/snapshot.h"
#include "model/stack.h"

namespace mlbpf {

struct Explanation {
  Inventory inventory;
  std::vector<Site> sites;  // Those that the inventory names. Only their heaps and stacks count.
};

// A site that one walk has tied to one of its groups or holders.
struct Lead {
  std::string heap = kMallocHeap;
  StackRef stack;
  Evidence evidence = Evidence::kLikely;
  uint32_t position = 0;
  bool is_of_holder = false;
  Amount lost;  // As in a GroupSite.
};

// A holder's lines are looked for once it has gained this much.
inline constexpr int64_t kLeastHolderGrowth = 256 << 10;

// Adds a walk to what the earlier ones found, which may be null.
Explanation Explain(const Explanation* earlier, Inventory walked, std::span<const Lead> leads);

// Gives the process the inventory, and those of its sites that it lacks.
void AddExplanation(const Explanation& explanation, Process& process);
// Takes it back out of a stored process, for a service that has been started again.
Explanation ExplanationIn(const Process& process);

// For a diff, with a breakdown of just that time. Without `before`, it is since the first walk.
Explanation ChangeOfExplanation(const Inventory* before, const Process& after);

}  // namespace mlbpf
