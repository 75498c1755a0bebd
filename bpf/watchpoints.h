// The programs behind hardware watchpoints. They run in the writing thread, just after the write.
// Only x86 has such watchpoints, so only there are they loaded.
#pragma once

#include "bpf/guards.h"
#include "bpf/unwind.h"
#include "bpf/watched_ends.h"

// A word of their context, which starts with pt_regs.
enum { kSampleAddress = 22 };

// User space decodes each writing instruction once.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 4096);
  __type(key, struct StoreKey);
  __type(value, struct Store);
} stores SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct WatchedWord);
} watched_word SEC(".maps");

static __always_inline struct Thread* enter_writer(struct Process* process) {
  struct Thread* thread = per_thread(&threads);
  if (!thread) {
    count_drop(process);
    return NULL;
  }
  if (thread->process != process->id) adopt_thread(thread, process);
  thread->window_size = 0;
  return thread;
}

// The program counter is behind the write, as a return address is behind its call.
static __always_inline __u64 walk_writer(volatile __u64* context, struct Thread* thread,
                                         struct Process* process) {
  thread->walk.pc = context[kRegPc];
  thread->walk.sp = context[kRegSp];
  thread->walk.fp = to_word(thread, context[kRegFp]);
  // The allocator's last call may have been left without a return.
  const struct Call* outer = &thread->allocating;
  if (outer->sp && read_word(thread, outer->sp) % 4096 != 0) thread->allocating.sp = 0;
  walk_stack(thread, process);
  return thread->call.stack;
}

SEC("?perf_event")
int on_write(__u64* context) {
  const __u32 only = 0;
  struct WatchedWord* word = bpf_map_lookup_elem(&watched_word, &only);
  if (!word) return 0;
  const __u32 slot = word->slot;
  struct Process* process = bpf_map_lookup_elem(&processes, &slot);
  __u64 value = 0, size = word->size;
  barrier_var(size);
  if (!process || size > sizeof value) return 0;
  bpf_probe_read_user(&value, size, (const void*)word->address);
  struct Thread* thread = enter_writer(process);
  if (!thread) return 0;

  struct WriteEvent* event = &thread->write;
  event->value_read = value;
#pragma unroll
  for (int i = 0; i < kRegCount && i < kZeroRegister; ++i)
    event->registers[i] = saved_register(context, i);
  const struct StoreKey key = {saved_register(context, kRegPc), process->unloads};
  const struct Store* store = bpf_map_lookup_elem(&stores, &key);
  const bool exact = store && find_stored(store, event->registers, word, &value);
  const __u64 old = __sync_lock_test_and_set(&word->value, value);
  __sync_fetch_and_add(&word->writes, 1);
  const __u32 task = bpf_get_current_pid_tgid();
  if (word->last_thread && word->last_thread != task) word->contended = true;
  word->last_thread = task;
  if (store && !is_reported(&word->condition, exact, old, value)) return 0;

  event->header = (struct EventHeader){kEventWrite, process->id};
  event->thread = thread->tid;
  event->time_ns = bpf_ktime_get_ns();
  event->old_value = old;
  event->unloads = key.unloads;
  event->stack = walk_writer(context, thread, process);
  if (!send(event, sizeof *event)) count_drop(process);
  return 0;
}

SEC("?perf_event")
int on_overrun(__u64* context) {
  const struct EndKey key = {bpf_get_current_pid_tgid() >> 32, context[kSampleAddress]};
  const struct WatchedEnd* end = bpf_map_lookup_elem(&watched_ends, &key);
  if (!end) return 0;
  const __u32 slot = end->slot;
  struct Process* process = bpf_map_lookup_elem(&processes, &slot);
  struct Thread* thread = process ? enter_writer(process) : NULL;
  if (!thread || !read_tail(thread, end->block)) return 0;

  struct OverflowEvent* event = &thread->overflow;
  const struct Guard* guard = &event->known.guard;
  const bool off_limits = guard->spare_size ? guard->count : guard->has_header;
  if (!off_limits || event->key.address + event->known.block.size != key.address) return 0;
  event->writer_pc = saved_register(context, kRegPc);
  event->writer_stack = walk_writer(context, thread, process);
  if (!send(event, sizeof *event)) count_drop(process);
  return 0;
}
