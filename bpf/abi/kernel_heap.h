// The kernel's own blocks and sites.
#pragma once

#include "bpf/abi/basics.h"

ABI_BEGIN

enum { kKernelFrames = 32, kKmallocCache = 1, kPageCache = 2 };

struct KernelSiteKey {
  __u64 caller;  // Of the slab allocator; 0 for pages.
  __s64 trace;   // In the stack-trace map; negative if that failed.
};

struct KernelSite {
  __u64 allocs, allocated_bytes;
  __u64 unseen_frees;  // Its blocks that were given out again while they seemed to be live.
};

// Keyed by the address of an object, or of a page's description.
struct KernelBlock {
  struct KernelSiteKey site;
  __u64 cache;  // The address of a named one, kKmallocCache or kPageCache.
  __u32 size;
  __u32 pid;
  char command[16];
};
ABI_SIZE(KernelBlock, 48);

struct CacheName {
  char text[32];
};

ABI_END
