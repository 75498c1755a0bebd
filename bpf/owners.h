// Blocks that can all be released by one call, as those of a heap of mimalloc's are.
//
// Finding them at that call would stall the target. So each block names its owner, the call notes
// the time, and user space passes over the owner's blocks that are older than that.
#pragma once

#include "bpf/blocks.h"

static __always_inline void note_owner(struct Process* process, __u32 kind, __u64 of, __u64 value) {
  const struct SiteKey key = {process->id, kind, of};
  const struct Site note = {value};
  if (bpf_map_update_elem(&sites, &key, &note, BPF_ANY) != 0) count_drop(process);
}

static __always_inline __u32 make_owner(__u64 seed) {
  return mix(0, seed) >> 32 | (kUnpairedOwner + 1);
}

__noinline __u32 owner_at(__u32 process, __u64 address) {
  const struct SiteKey key = {process, kOwnerOfAddress, address};
  const struct Site* note = bpf_map_lookup_elem(&sites, &key);
  return note ? note->allocs : make_owner(address);
}

// For the block that thread->call has made.
static __always_inline __u32 owner_of_new_block(struct Thread* thread) {
  const struct Call* call = &thread->call;
  if (call->probe.heap != kMallocHeapId) return 0;
  const __u64 address = call->probe.traits & kExtraIsOwner ? call->extra : thread->default_owner;
  if (address) return owner_at(thread->process, address);
  const bool is_new = call->probe.role == kWrapAllocate;
  return is_new && call->probe.traits & kMayBeUnpaired ? kUnpairedOwner : 0;
}

// thread->call has an OwnerChange as its tag. Only kNameOwner has a result.
__noinline int change_owner(struct Thread* thread, struct Process* process, __u64 result) {
  if (!thread || !process) return 0;
  const struct Call* call = &thread->call;
  if (call->probe.tag == kNameOwner) {
    note_owner(process, kOwnerOfAddress, result, owner_at(thread->process, call->extra));
    return 0;
  }
  if (!call->address) return 0;
  const __u64 now = bpf_ktime_get_ns();
  if (call->probe.tag == kDestroyOwner) {
    note_owner(process, kOwnerDestroyedAt, owner_at(thread->process, call->address), now);
    note_owner(process, kOwnerDestroyedAt, 0, now);
  } else {
    // Its blocks live on, so the next owner at this address must be another.
    note_owner(process, kOwnerOfAddress, call->address, make_owner(now));
  }
  if (thread->default_owner == call->address) thread->default_owner = 0;
  return 0;
}
