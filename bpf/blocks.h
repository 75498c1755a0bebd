// The records: live blocks, counts by site, and recent releases.
#pragma once

#include "bpf/thread.h"

// Shards are hash maps of growing size. New blocks go to `filling_shard`; when that is full, the
// next takes over, and user space adds another behind it.
struct Shard {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(struct BlockKey));
  __uint(value_size, sizeof(struct Block));  // Or that of a GuardedBlock.
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, kMaxShards);
  __type(key, __u32);
  __array(values, struct Shard);
} shards SEC(".maps");

__u32 filling_shard = 0;

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 1);
  __type(key, struct SiteKey);
  __type(value, struct Site);
} sites SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct FreedSet);
} freed_blocks SEC(".maps");

enum { kMapIsFull = -7 };  // -E2BIG

// Copies the block with record->key into the record. With `remove`, only one of two racing
// releases gets it.
//
// Linux 6.1 takes no map key or value from memory that a function was passed, so here and in
// store_block they are copied to the stack.
__noinline int find_block(struct FreedBlock* record, bool remove) {
  if (!record) return false;
  const struct BlockKey key = record->key;
  const __u32 newest = filling_shard;
  for (__u32 age = 0; age < kMaxShards && age <= newest; ++age) {
    const __u32 index = newest - age;
    void* shard = bpf_map_lookup_elem(&shards, &index);
    const struct Block* block = shard ? bpf_map_lookup_elem(shard, &key) : NULL;
    if (!block) continue;
    record->block = *block;
    return !remove || bpf_map_delete_elem(shard, &key) == 0;
  }
  return false;
}

static __always_inline long insert_into(__u32 index, const struct FreedBlock* record) {
  void* shard = bpf_map_lookup_elem(&shards, &index);
  const struct BlockKey key = record->key;
  const struct GuardedBlock value = {record->block};
  return shard ? bpf_map_update_elem(shard, &key, &value, BPF_ANY) : kMapIsFull;
}

__noinline int store_block(struct FreedBlock* record) {
  if (!record) return false;
  const __u32 newest = filling_shard;
  const long error = insert_into(newest, record);
  if (error == 0) return true;

  const __u32 next = newest + 1;
  if (error == kMapIsFull && bpf_map_lookup_elem(&shards, &next)) {
    __sync_val_compare_and_swap(&filling_shard, newest, next);
    if (insert_into(next, record) == 0) return true;
  }
  for (__u32 index = 0; index < kMaxShards && index <= newest; ++index) {
    if (insert_into(index, record) == 0) return true;
  }
  return false;
}

// A block outside the size filter is stored like any other, because a scan must see it and its
// release is no error. It is only not counted.
static __always_inline bool is_counted(const struct FreedBlock* record) {
  return record->key.heap != kMallocHeapId ||
         (record->block.size >= min_size && record->block.size <= max_size);
}

static __always_inline struct Site* site_of(const struct FreedBlock* record, bool create) {
  const struct SiteKey key = {record->key.process, record->key.heap, record->block.stack};
  struct Site* site = bpf_map_lookup_elem(&sites, &key);
  if (site || !create) return site;
  bpf_map_update_elem(&sites, &key, zeroes, BPF_NOEXIST);
  return bpf_map_lookup_elem(&sites, &key);
}

static __always_inline void count_allocation(struct Process* process, struct Site* site,
                                             const struct FreedBlock* record) {
  const __s64 size = record->block.size;
  __sync_fetch_and_add(&site->allocs, 1);
  __sync_fetch_and_add(&site->allocated_bytes, size);
  if (record->key.heap != kMallocHeapId) return;
  const __s64 live = __sync_fetch_and_add(&process->live_bytes, size) + size;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const __s64 peak = process->peak_bytes;
    if (live <= peak || __sync_val_compare_and_swap(&process->peak_bytes, peak, live) == peak)
      break;
  }
}

// With `undo`, the allocation is taken back instead.
__noinline int count_release(struct Process* process, struct FreedBlock* record, bool undo) {
  if (!process || !record || !is_counted(record)) return 0;
  struct Site* site = site_of(record, false);
  if (!site) return 0;
  const __u64 size = record->block.size;
  if (undo) {
    __sync_fetch_and_add(&site->allocs, -1);
    __sync_fetch_and_add(&site->allocated_bytes, -size);
  } else {
    __sync_fetch_and_add(&site->frees, 1);
    __sync_fetch_and_add(&site->freed_bytes, size);
  }
  if (record->key.heap == kMallocHeapId) __sync_fetch_and_add(&process->live_bytes, -size);
  return 0;
}

static __always_inline struct FreedSet* freed_set(const struct BlockKey* key) {
  const __u32 index =
      (mix((__u64)key->process << 48 ^ key->heap, key->address) >> 32) & (cache_size / 2 - 1);
  return bpf_map_lookup_elem(&freed_blocks, &index);
}

static __always_inline bool same_block(const struct BlockKey* a, const struct BlockKey* b) {
  return a->address == b->address && a->process == b->process && a->heap == b->heap;
}

static __always_inline struct FreedBlock* find_freed(const struct BlockKey* key) {
  struct FreedSet* set = freed_set(key);
  if (!set) return NULL;
#pragma unroll
  for (int way = 0; way < kFreedWays; ++way) {
    if (same_block(&set->ways[way].key, key)) return &set->ways[way];
  }
  return NULL;
}

__noinline int remember_freed(struct FreedBlock* record) {
  if (!record) return 0;
  struct FreedSet* set = freed_set(&record->key);
  if (!set) return 0;
  struct FreedBlock* victim = &set->ways[0];
#pragma unroll
  for (int way = 0; way < kFreedWays; ++way) {
    struct FreedBlock* entry = &set->ways[way];
    if (same_block(&entry->key, &record->key)) {
      victim = entry;
      break;
    }
    if (entry->freed_ns < victim->freed_ns) victim = entry;
  }
  record->freed_ns = bpf_ktime_get_ns();
  *victim = *record;
  return 0;
}

// A block exists that is not recorded, so an unknown address no longer proves anything.
static __always_inline void lose_track(struct Process* process, __u32 heap) {
  count_drop(process);
  __sync_fetch_and_and(&process->complete_heaps, ~(1ULL << heap % kMaxHeaps));
}

__noinline int drop_block(struct Process* process, struct FreedBlock* record) {
  if (!process || !record) return 0;
  lose_track(process, record->key.heap);
  struct FreedBlock* freed = find_freed(&record->key);
  if (freed) freed->key.process = 0;
  return 0;
}
