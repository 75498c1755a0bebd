// The maps that the probes and the lifecycle programs have in common. User space sizes every map.
#pragma once

// clang-format off
#include <linux/bpf.h>
#include <stdbool.h>
#include <bpf/bpf_helpers.h>
// clang-format on

#include "bpf/processor.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Process);
} processes SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} events SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Followed);
} followed SEC(".maps");

static __always_inline void count_drop(struct Process* process) {
  __sync_fetch_and_add(&process->dropped, 1);
}

static __always_inline bool send(void* event, __u64 size) {
  return bpf_ringbuf_output(&events, event, size, 0) == 0;
}

// Links follow a process into its next program, which may be one that copies breakpoints.
static __always_inline void end_links_at_exec(struct Followed* entry) {
  if (!entry) return;
  entry->has_inherited = false;
  const struct Process* process = bpf_map_lookup_elem(&processes, &entry->slot);
  if (!process || entry->borrows) return;
  struct EpochEndEvent event = {{kEventEpochEnd}, entry->slot, process->epoch};
  send(&event, sizeof event);
}
