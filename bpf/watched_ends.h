// For --watch-site: asks user space for a watchpoint behind each block from that site.
//
// Most overruns come right after the allocation, and only user space can set a watchpoint. So the
// allocating thread waits for it here, for a bounded time, and is never stopped.
#pragma once

#include "bpf/thread.h"

enum {
  kLongestWaitNs = 250000000,
  kFirstWaitsNs = 2000000000,
  kWaitShare = 10,  // After those, all waits together take at most one part in this of the time.
};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 1);
  __type(key, __u64);
  __type(value, __u8);  // Whether the stack is one of the site's.
} judged_stacks SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, struct EndKey);
  __type(value, struct WatchedEnd);
} watched_ends SEC(".maps");

__u64 first_wait_ns = 0, waited_ns = 0;
__u64 unwatched_blocks = 0;

struct Waiting {
  struct WatchRequestEvent request;
  __u64 until_ns;
  bool answered;
};

// A watchpoint stays when its block is freed, because the site's next block often takes its place.
static long check_answer(__u32 step, struct Waiting* waiting) {
  const __u8* wanted = bpf_map_lookup_elem(&judged_stacks, &waiting->request.stack);
  struct WatchedEnd* end = bpf_map_lookup_elem(&watched_ends, &waiting->request.end);
  if (wanted && *wanted && end) end->block = waiting->request.block;
  waiting->answered = wanted && (!*wanted || end);
  return waiting->answered || bpf_ktime_get_ns() > waiting->until_ns ? 1 : 0;
}

// For the block in thread->found.
__noinline int offer_block(struct Thread* thread) {
  if (!thread || thread->zeroed) return 0;
  const struct FreedBlock* made = &thread->found;
  struct Waiting waiting = {
      {{kEventWatchRequest, thread->process},
       made->block.stack,
       made->key.address,
       {bpf_get_current_pid_tgid() >> 32, made->key.address + made->block.size}}};
  bpf_loop(1, check_answer, &waiting, 0);
  if (waiting.answered) return 0;

  const __u64 start = bpf_ktime_get_ns();
  if (!first_wait_ns) first_wait_ns = start;
  if (waited_ns < kFirstWaitsNs + (start - first_wait_ns) / kWaitShare &&
      send(&waiting.request, sizeof waiting.request)) {
    waiting.until_ns = start + kLongestWaitNs;
    bpf_loop(1 << 23, check_answer, &waiting, 0);
    __sync_fetch_and_add(&waited_ns, bpf_ktime_get_ns() - start);
  }
  if (!waiting.answered) __sync_fetch_and_add(&unwatched_blocks, 1);
  return 0;
}
