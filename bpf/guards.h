// Remembers what lies behind each of glibc's blocks, and compares it when the block is released.
#pragma once

#include "bpf/blocks.h"

enum { kChunkFlags = 7, kChunkIsMapped = 2 };

static __always_inline struct GuardedBlock* find_guarded(__u32 process, __u64 address) {
  const struct BlockKey key = {process, kMallocHeapId, address};
  const __u32 newest = filling_shard;
  for (__u32 age = 0; age < kMaxShards && age <= newest; ++age) {
    const __u32 index = newest - age;
    void* shard = bpf_map_lookup_elem(&shards, &index);
    struct GuardedBlock* found = shard ? bpf_map_lookup_elem(shard, &key) : NULL;
    if (found) return found;
  }
  return NULL;
}

// A read that fails leaves zeroes.
static __always_inline bool read_spare(union SpareBytes* spare, __u64 count, __u64 address) {
  *spare = (union SpareBytes){};
  barrier_var(count);
  return count <= kGuardBytes && bpf_probe_read_user(spare, count, (const void*)address) == 0;
}

// Makes the guard of a block of `size` bytes what it will be once malloc has returned.
static __always_inline void zero_spare(struct Guard* guard, __u64 size, __u64 zeroed) {
  guard->unzeroed = hash_spare(&guard->spare);
#pragma unroll
  for (__u64 i = 0; i < kZeroedBytes; ++i) {
    guard->spare.bytes[i] &= (zeroed >> (size + i) / 4 & 1) - 1;
  }
}

// For the block in thread->found, which has just been stored. True if it now has a guard.
__noinline int guard_block(struct Thread* thread) {
  if (!checks_overflows || !thread || !thread->call.probe.glibc_chunks) return false;
  const __u64 address = thread->found.key.address, size = thread->found.block.size;
  const __u64 header = read_word(thread, address - thread->word_size);
  const bool mapped = header & kChunkIsMapped;
  const __u64 usable = (header & ~(__u64)kChunkFlags) - thread->word_size * (mapped ? 2 : 1);
  struct GuardedBlock* stored = find_guarded(thread->process, address);
  if (!stored || !header || usable < size || usable - size > 1 << 30) return false;

  struct Guard* guard = &stored->guard;
  const __u64 count = usable - size < kGuardBytes ? usable - size : kGuardBytes;
  // The untouched end of a new mapping cannot be read from here, but is known to be zero.
  const bool known = thread->zeroed == kAllZeroed ||
                     read_spare(&guard->spare, count, address + size) ||
                     (mapped && thread->call.probe.role == kAllocate);
  if (thread->zeroed && size < kZeroedBytes) zero_spare(guard, size, thread->zeroed);
  guard->spare_size = usable - size;
  asm volatile("" ::: "memory");  // User space may be reading it.
  guard->count = known ? count : 0;
  guard->has_header = !mapped;
  return true;
}

// Describes the block and its tail in thread->overflow. False if it is not live.
__noinline int read_tail(struct Thread* thread, __u64 address) {
  if (!checks_overflows || !thread) return false;
  const struct GuardedBlock* stored = find_guarded(thread->process, address);
  if (!stored) return false;
  struct OverflowEvent* event = &thread->overflow;
  event->header = (struct EventHeader){kEventOverflow, thread->process};
  event->key = (struct BlockKey){thread->process, kMallocHeapId, address};
  event->known = *stored;
  event->release_stack = event->writer_stack = event->writer_pc = 0;
  event->word_size = thread->word_size;

  const struct Guard* guard = &event->known.guard;
  const __u64 end = address + event->known.block.size;
  if (!guard->count || !read_spare(&event->tail.spare, guard->count, end)) {
    event->tail.spare = guard->spare;
  }
  event->tail.header = 0;
  if (!guard->has_header || bpf_probe_read_user(&event->tail.header, thread->word_size == 4 ? 4 : 8,
                                                (const void*)(end + guard->spare_size)) != 0) {
    event->tail.header = kSaneHeader;
  }
  return true;
}

// thread->call is about to release its block.
__noinline int check_guard(struct Thread* thread, struct Process* process) {
  if (!thread || !process || !read_tail(thread, thread->call.address)) return 0;
  struct OverflowEvent* event = &thread->overflow;
  if (is_intact(&event->known.guard, &event->tail, thread->word_size)) return 0;
  event->release_stack = thread->call.stack;
  if (!send(event, sizeof *event)) count_drop(process);
  return 0;
}

// The program has asked for the block's usable size, so its spare bytes are its own.
__noinline int give_up_spare(struct Thread* thread) {
  if (!checks_overflows || !thread) return 0;
  struct GuardedBlock* stored = find_guarded(thread->process, thread->call.address);
  if (stored) stored->guard.count = 0;
  return 0;
}
