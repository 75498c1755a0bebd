// Watched words and block ends, and the conditions on their values.
#pragma once

#include "bpf/abi/basics.h"

ABI_BEGIN

enum { kMaxClauses = 4, kWatchRegisters = 32, kZeroRegister = kWatchRegisters - 1 };

// Holds for the values from `low` to `high`, or for all others.
struct Clause {
  __u64 low, high;
  __u64 negated;
};

struct Condition {
  struct Clause clauses[kMaxClauses];
  __u64 sign;  // This bit is flipped first, which puts negative values below the others.
  __u32 count;
  __u32 any;  // One clause is enough.
};

static inline bool holds(const struct Condition* condition, __u64 value) {
  value ^= condition->sign;
  for (__u32 i = 0; i < kMaxClauses && i < condition->count; ++i) {
    const struct Clause* clause = &condition->clauses[i];
    const bool met = (value >= clause->low && value <= clause->high) != clause->negated;
    if (met == (condition->any != 0)) return met;
  }
  return !condition->any;
}

// An instruction that only changes a value, such as an increment, is not to blame for one that met
// the condition before.
static inline bool is_reported(const struct Condition* condition, bool exact, __u64 old_value,
                               __u64 value) {
  return holds(condition, value) && (exact || !condition->count || !holds(condition, old_value));
}

// The word of `mlbpf watch`.
struct WatchedWord {
  __u64 address;
  __u32 size;
  __u32 slot;
  struct Condition condition;
  __u64 value;  // As the last write left it.
  __u64 writes;
  __u32 last_thread;
  __u32 contended;  // More than one thread has written to it.
};

struct StoreKey {
  __u64 pc;  // Behind the instruction.
  __u64 unloads;
};

// An instruction that writes `source + immediate` to `base + index * scale + displacement`.
struct Store {
  __u8 size;  // 0 if it is any other instruction.
  __u8 source, base, index;
  __u32 scale;
  __s64 displacement;
  __u64 immediate;
};

// By the time a trap is handled, another thread may have written again. The registers still tell
// what this one wrote, if its store covers the whole word.
static inline bool find_stored(const struct Store* store, const __u64* registers,
                               const struct WatchedWord* word, __u64* value) {
  const __u32 target = registers[store->base % kWatchRegisters] +
                       registers[store->index % kWatchRegisters] * store->scale +
                       store->displacement;
  const __u64 offset = (__u32)((__u32)word->address - target);
  if (offset + word->size > store->size) return false;
  const __u64 whole = registers[store->source % kWatchRegisters] + store->immediate;
  *value = whole >> 8 * offset & ~0ULL >> (64 - 8 * word->size);
  return true;
}

// The first byte behind a block of --watch-site.
struct EndKey {
  __u64 task_group;  // As the kernel numbers it.
  __u64 address;
};

struct WatchedEnd {
  __u64 block;
  __u64 slot;
};

ABI_END
