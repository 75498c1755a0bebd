// What a walk of the allocator's own records found in a process. Sizes are usable sizes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/block.h"
#include "model/stats.h"

namespace mlbpf {

// These split the resident anonymous memory. Only the trimmable and the managed part count twice.
struct MemoryUse {
  int64_t in_use_bytes = 0;
  int64_t free_bytes = 0;
  int64_t trimmable_bytes = 0;
  int64_t stack_bytes = 0;
  int64_t other_bytes = 0;
  int64_t managed_bytes = 0;  // The part of in_use_bytes that is Python's objects.

  int64_t total() const { return in_use_bytes + free_bytes + stack_bytes + other_bytes; }
};

inline constexpr Field<MemoryUse> kMemoryUseFields[] = {
    {"in_use_bytes", &MemoryUse::in_use_bytes},       {"free_bytes", &MemoryUse::free_bytes},
    {"trimmable_bytes", &MemoryUse::trimmable_bytes}, {"stack_bytes", &MemoryUse::stack_bytes},
    {"other_bytes", &MemoryUse::other_bytes},         {"managed_bytes", &MemoryUse::managed_bytes},
};

// Indirectly lost blocks of a group that hang from the definitely lost blocks of another.
struct OwnedGroup {
  uint32_t group = 0;  // A position in Inventory::groups.
  Amount amount;
};

// A site is proven if the probes followed a block from it. It is likely if a walk found its blocks
// lost, or held, more often than the reuse of their addresses explains.
enum class Evidence : uint8_t { kProven, kLikely };

// A site that allocates the lost blocks of a group, or the blocks of a holder.
struct GroupSite {
  SiteId site{};
  Amount lost;  // The part of a group's loss that the site's own verdicts count too.
  Evidence evidence = Evidence::kProven;
};

// The shape of the group that sums up all those that are not listed.
inline constexpr char kOtherShape[] = "other";

// The blocks of one C++ type, or else of one size and shape.
struct BlockGroup {
  std::string type;
  std::string shape;    // Such as "text" or "list node". Empty if nothing is recognised.
  std::string element;  // The type of an object that lies further into each block.
  int64_t block_bytes = 0;
  Amount live;
  bool uncertain = false;  // A pointer that cannot be seen could explain its losses.
  std::optional<Verdicts> verdicts;
  std::vector<OwnedGroup> owned;
  std::vector<GroupSite> sites;
  std::string suppressed_by;
  Amount newly_lost;  // In the time that the inventory's breakdown covers.
};

// A root, and the blocks that would be lost without it.
struct Holder {
  std::string root;
  std::string module;       // Empty unless the root is a variable.
  std::string shared_with;  // If this is set, each of the two roots would keep those blocks alone.
  Amount retained;

  // Where most of those bytes are: the blocks on the way, the container, and what it holds.
  std::vector<std::string> path;
  std::string container;  // Such as "std::map" or "array". Empty if there is none.
  std::string element;
  int64_t elements = 0;
  int64_t grown_bytes = 0;  // In the time that the inventory's breakdown covers.
  std::vector<GroupSite> sites;
};

// What a process has gained between an earlier walk and the latest, in resident bytes. Any of them
// may be negative.
struct Breakdown {
  double seconds = 0;
  int64_t grown_bytes = 0;
  int64_t lost_bytes = 0;
  int64_t held_bytes = 0;
  int64_t free_bytes = 0;
  int64_t untouched_bytes = 0;  // This was lost besides, but is not resident.
  int64_t managed_bytes = 0;    // The part of what is lost or held that is Python's objects.

  int64_t unexplained_bytes() const { return grown_bytes - lost_bytes - held_bytes - free_bytes; }
};

struct Inventory {
  int64_t unix_time_ns = 0;
  std::vector<std::string> allocators;  // Those that were walked.
  std::vector<std::string> unwalked;    // Those that it has besides.
  bool beside_probes = false;           // `inspect` did not make it.
  bool scanned = false;
  double judged_share = 0;
  std::string note;

  // How many blocks the registers could hold that were not read. Absent if more could hide a
  // pointer.
  std::optional<int64_t> unread_registers;

  MemoryUse memory;
  int64_t thread_arenas = 0;
  int64_t thread_arena_free_bytes = 0;
  std::vector<BlockGroup> groups;  // Largest first, as are the holders.
  std::vector<Holder> holders;

  // Under a budget, one inventory stands in many snapshots, and lists only what is large or lost.
  bool by_budget = false;
  int64_t unlisted_bytes = 0;        // No group or holder that was left out is larger.
  int64_t untouched_lost_bytes = 0;  // The part of its losses that is not resident.
  std::optional<Breakdown> breakdown;
};

}  // namespace mlbpf
