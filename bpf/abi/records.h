// Blocks, their sites, and the calls that are under way.
#pragma once

#include "bpf/abi/probes.h"

ABI_BEGIN

// Every key that belongs to a process starts with its id.
struct BlockKey {
  __u32 process;
  __u32 heap;
  __u64 address;
};
ABI_SIZE(BlockKey, 16);

// Block.alignment is one of these, or kByteAligned plus the logarithm of what operator new was
// given.
enum { kUnknownAlignment, kDefaultAlignment, kByteAligned };
enum { kUnpairedOwner = 1 };  // That of a block whose release may go unseen.

struct Block {
  __u64 size;
  __u64 stack;  // 0 only in a Block that is absent.
  __u64 born_ns;
  __u32 thread : 24;
  __u32 family : 3;
  __u32 alignment : 5;
  __u32 owner;  // If it is not 0, the block can go without a release. See bpf/owners.h.
};
ABI_SIZE(Block, 32);

struct SiteKey {
  __u32 process;
  __u32 heap;
  __u64 stack;
};
ABI_SIZE(SiteKey, 16);

// Beside the sites, their map holds notes on owners under heaps that none has. A note's value is in
// `allocs`, and its key in `stack`.
enum {
  kOwnerOfAddress = kMaxHeaps,  // Where the owner is not the hash of the address.
  kOwnerDestroyedAt,            // In nanoseconds. The owner 0 has the last time of all.
};

struct Site {
  __u64 allocs, frees, allocated_bytes, freed_bytes;
};
ABI_SIZE(Site, 32);

struct FreedBlock {
  struct BlockKey key;
  struct Block block;
  __u64 free_stack;
  __u64 freed_ns;
};
ABI_SIZE(FreedBlock, 64);

struct FreedSet {
  struct FreedBlock ways[kFreedWays];
};

// The latest fault on a page. Its key is a BlockKey.
struct Touch {
  __u64 stack;
  __u64 time_ns;
  __u64 pages;  // How many it stands for.
};
ABI_SIZE(Touch, 24);

// A page is sampled if its number is a multiple of kPagesPerSample.
enum { kPageBytes = 4096, kPagesPerSample = 64 };

struct CallKey {
  __u32 process;
  __u32 heap;
  __u64 sp;
};

// A call that has been entered.
struct Call {
  __u64 sp;  // At its entry, which on x86 is where its return address is. 0: there is no call.
  __u64 return_address;
  __u64 stack;
  __u64 address, size, count, out, extra;
  __u64 old_out;  // What `out` pointed to at entry.
  __u64 entered_ns;
  struct Block old;  // What a resize took out of the map.
  struct Probe probe;
  __u32 probe_index;
  __u8 escaped;
  __u8 inside_allocator;
  __u8 outside_handlers;  // Its whole stack is known, and has no signal frame.
  __u8 padding;
};
ABI_SIZE(Call, 152);

ABI_END
