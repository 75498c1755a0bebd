// A site is one call stack that allocates on one heap, with its counts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/block.h"
#include "model/stack.h"

namespace mlbpf {

inline constexpr char kMallocHeap[] = "malloc";
inline constexpr char kMmapHeap[] = "mmap";
inline constexpr char kFdHeap[] = "fd";
inline constexpr char kKernelHeap[] = "kernel";
// Its blocks are the stacks of threads that have ended and were not joined.
inline constexpr char kThreadStackHeap[] = "thread-stack";
// Its blocks are resident pages, and its sites the stacks that touched them first.
inline constexpr char kPagesHeap[] = "pages";
// Its sites are those of the profile that a Go program keeps of its own heap.
inline constexpr char kGoHeap[] = "go";

inline bool IsBuiltInHeap(std::string_view name) {
  return name == kMallocHeap || name == kMmapHeap || name == kFdHeap || name == kKernelHeap ||
         name == kThreadStackHeap;
}

// Live blocks of the kernel's heap that come from one slab cache, or are whole "pages".
struct CacheShare {
  std::string name;
  Amount live;
};

// Indirectly lost blocks from `site` that hang from the definitely lost blocks of another.
struct OwnedLoss {
  SiteId site{};
  Amount amount;
};

// One way from a root to a reachable block.
struct PointerChain {
  struct Link {
    uint64_t address = 0;
    uint64_t size = 0;
    SiteId site{};
    uint64_t offset = 0;  // Where this block holds the pointer to the next link.
  };
  std::string root;         // Such as "global g_cache+8 in /usr/bin/billing".
  std::vector<Link> links;  // From the root's block to the site's.
};

struct Site {
  std::string heap = kMallocHeap;
  StackRef stack;  // Never null.
  int64_t allocs = 0;
  int64_t frees = 0;
  int64_t allocated_bytes = 0;
  Amount live;

  bool growing = false;
  double growth_per_second = 0;  // Of its live bytes, while it is growing.
  bool estimated = false;
  bool uncertain =
      false;  // A dropped event or a pointer that cannot be seen could explain its findings.

  std::optional<Verdicts> verdicts;  // Absent where no scan was made.
  std::vector<OwnedLoss> owned_losses;
  std::optional<PointerChain> why;
  std::string suppressed_by;  // The rule that suppresses its losses, or empty.

  // Only in the kernel's heap.
  std::vector<CacheShare> caches;  // By name.
  std::string made_by;  // The process that was running when most of its blocks were made.
};

// A user's resource may have the same name, so the heap alone does not tell.
inline bool IsPageSite(const Site& site) { return site.estimated && site.heap == kPagesHeap; }
inline bool IsProfileSite(const Site& site) { return site.estimated && site.heap == kGoHeap; }

}  // namespace mlbpf
