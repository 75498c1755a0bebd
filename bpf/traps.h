// Finds the process and thread that a trap belongs to, counts it, and decides whether it is
// handled.
#pragma once

#include "bpf/signals.h"

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Group);
} groups SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Probe);
} probes SEC(".maps");

// Always empty. From Linux 6.13 a program's stack frame may be shared by all tasks on a CPU, which
// preemption would corrupt, unless the program holds a tail call.
struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} no_programs SEC(".maps");

struct Hit {
  struct Thread* thread;
  struct Process* process;
};

__u32 counts_traps = 0;    // Threads would contend for the counter, so only a budget asks for it.
__u32 stepped_weight = 0;  // How many more traps one that is single-stepped is worth.

// The links are closed from user space, but the records are final from this moment.
static __always_inline void count_trap(struct Process* process, const struct Group* group,
                                       bool stepped) {
  __sync_fetch_and_add(&process->traps, 1);
  if (stepped) __sync_fetch_and_add(&process->stepped_traps, 1);
  const __u64 limit = process->trap_limit;
  if (!limit || process->traps + process->stepped_traps * stepped_weight <= limit) return;
  const __u32 epoch = group->epoch;
  if (epoch != process->epoch) return;
  process->trap_limit = kLimitPassed;
  if (__sync_val_compare_and_swap(&process->epoch, epoch, epoch + 1) != epoch) return;
  struct EpochEndEvent event = {{kEventEpochEnd}, group->slot, epoch};
  send(&event, sizeof event);
}

static __always_inline struct Process* process_for(const struct Group* group) {
  if (group->slot != kEverySlot) return bpf_map_lookup_elem(&processes, &group->slot);
  const __u32 pid = bpf_get_current_pid_tgid() >> 32;
  const struct Followed* entry = bpf_map_lookup_elem(&followed, &pid);
  return entry ? bpf_map_lookup_elem(&processes, &entry->slot) : NULL;
}

// False if the group has nothing to say about the current thread.
static __always_inline bool begin(void* context, __u64 cookie, bool stepped, bool at_return,
                                  struct Hit* hit) {
  const __u32 index = cookie >> 32;
  const struct Group* group = bpf_map_lookup_elem(&groups, &index);
  if (!group) {
#ifndef ABI_MIPS
    bpf_tail_call(context, &no_programs, 0);
#endif
    return false;
  }
  struct Process* process = process_for(group);
  if (!process) return false;
  // The kernel does not filter perf's return probes: those of all processes run at each return.
  const __u64 task = bpf_get_current_pid_tgid();
  struct Thread* thread = bpf_map_lookup_elem(&threads, &task);
  if (at_return && (!thread || thread->process != process->id)) return false;
  if (group->slot != kEverySlot) {
    if (counts_traps) count_trap(process, group, stepped);
    if (group->epoch != process->epoch || group->rank > process->rank) return false;
  }
  if (!thread) thread = per_thread(&threads);
  if (!thread) {
    count_drop(process);
    process->complete_heaps = 0;
    return false;
  }
  if (thread->process != process->id) adopt_thread(thread, process);
  // The kernel runs the newest link first, so no call is handled by both an old and a new one.
  if (group->rank < thread->rank) return false;
  thread->rank = group->rank;
  thread->armed = group->armed;
  thread->window_size = thread->zeroed = 0;
  if (thread->signalled) suspend_calls(thread, process);
  thread->just_recorded = 0;
  *hit = (struct Hit){thread, process};
  return true;
}
