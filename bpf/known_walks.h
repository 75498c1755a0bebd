// Most calls come from a stack that has been walked before. A walk depends only on where it starts
// and on the few words that it reads, so checking those words again gives its id without any rule.
#pragma once

#include "bpf/thread.h"

// Threads overwrite entries without a lock. A torn one fails its check.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct KnownWalk);
} known_walks SEC(".maps");

static __always_inline __u64 walk_key(const struct Walk* walk, const struct Process* process) {
  return mix(mix(process->code_version * 0xd6e8feb86659fd93ULL, walk->pc), walk->sp);
}

static __always_inline struct KnownWalk* known_walk(__u64 key) {
  const __u32 index = (key >> 32) & (cache_size / 4 - 1);
  return bpf_map_lookup_elem(&known_walks, &index);
}

// Within the allocator a return address is hidden, and after an unload the rules may be stale.
static __always_inline bool may_recall(const struct Thread* thread) {
  return kPushedWords && !thread->allocating.sp && !thread->walk.stale;
}

static __always_inline __u64 add_word(__u64 check, __u64 slot, __u64 word) {
  return mix(check, word ^ slot << 48);
}

static __always_inline void begin_trail(struct Walk* walk, __u64 key) {
  walk->trail.check = key;
  walk->trail.count = walk->trail.needs_fp = 0;
  walk->first_sp = walk->sp;
  walk->fp_slot = 0;
}

static __always_inline void spoil_trail(struct Walk* walk) { walk->trail.count = kTrailSlots + 1; }

// The walk depends on `word`, which it has read at `address`.
static __always_inline void add_to_trail(struct Walk* walk, __u64 address, __u64 word) {
  const __u64 offset = address - walk->first_sp;
  __u64 count = walk->trail.count;
  barrier_var(count);
  if (count >= kTrailSlots || offset > 0xffff) return spoil_trail(walk);
  walk->trail.slots[count] = offset;
  walk->trail.count = count + 1;
  walk->trail.check = add_word(walk->trail.check, offset, word);
}

// Only once user space has the stack's frames.
static __always_inline void keep_trail(struct Walk* walk, __u64 key, __u64 fp, __u64 stack) {
  struct KnownWalk* known = known_walk(key);
  if (!known || walk->trail.count > kTrailSlots) return;
  walk->trail.stack = stack;
  walk->trail.check = mix(walk->trail.check, walk->trail.needs_fp ? fp : 0) ^ stack;
  *known = walk->trail;
}

// If the stack at walk.pc, walk.sp and walk.fp is known, puts its id in call.stack.
__noinline int recall_walk(struct Thread* thread, __u64 key) {
  const volatile struct KnownWalk* known = known_walk(key);
  if (!thread || !known) return false;
  const __u64 sp = thread->walk.sp, count = known->count, stack = known->stack;
  __u64 check = key;
#pragma nounroll
  for (__u64 i = 0; i < kTrailSlots; ++i) {
    if (i == count) break;
    const __u64 offset = known->slots[i];
    check = add_word(check, offset, read_stack(thread, sp + offset));
  }
  if ((mix(check, known->needs_fp ? thread->walk.fp : 0) ^ stack) != known->check) return false;
  thread->call.stack = stack;
  return true;
}
