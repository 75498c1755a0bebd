// The program behind a process's page faults. It notes the stack that touched each page, in a map
// that user space empties about once a second. Only x86 loads it.
#pragma once

#include "bpf/python.h"
#include "bpf/watchpoints.h"

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 1);
  __type(key, struct BlockKey);
  __type(value, struct Touch);
} touches SEC(".maps");

// A cookie is the process's id << 32 | its slot. A new thread inherits the event without its
// cookie, so the cookie is also kept here, by thread group.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} fault_cookies SEC(".maps");

// Unlike a uprobe's program, this one is never preempted.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Thread);
} fault_scratch SEC(".maps");

static __always_inline struct Process* faulting_process(void* context) {
  const __u32 group = bpf_get_current_pid_tgid() >> 32;
  const __u64* known = bpf_map_lookup_elem(&fault_cookies, &group);
  __u64 cookie = bpf_get_attach_cookie(context);
  if (!cookie) {
    if (!known) return NULL;
    cookie = *known;
  } else if (!known || *known != cookie) {
    bpf_map_update_elem(&fault_cookies, &group, &cookie, BPF_ANY);
  }
  const __u32 slot = cookie;
  struct Process* process = bpf_map_lookup_elem(&processes, &slot);
  return process && process->id == cookie >> 32 ? process : NULL;
}

SEC("?perf_event")
int on_fault(__u64* context) {
  struct Process* process = faulting_process(context);
  if (!process) return 0;
  __sync_fetch_and_add(&process->faults, 1);
  const struct BlockKey key = {process->id, 0, context[kSampleAddress] & -(__u64)kPageBytes};
  const bool samples = process->fault_limit && process->walked_faults >= process->fault_limit;
  if (samples && key.address / kPageBytes % kPagesPerSample) return 0;
  __sync_fetch_and_add(&process->walked_faults, 1);

  const __u32 only = 0;
  struct Thread* thread = bpf_map_lookup_elem(&fault_scratch, &only);
  if (!thread) return 0;
  adopt_thread(thread, process);
  thread->window_size = 0;
  // The faulting instruction is treated as if it were a call, whose end is looked up less one.
  thread->walk.pc = saved_register(context, kRegPc) + 1;
  thread->walk.sp = saved_register(context, kRegSp);
  thread->walk.fp = to_word(thread, saved_register(context, kRegFp));
  walk_stack(thread, process);
  add_python_frames(thread, process, saved_register(context, kRegSp));
  // A thread's exit frees its buffer only if it has met a probe.
  const __u64 task = bpf_get_current_pid_tgid();
  if (!bpf_map_lookup_elem(&threads, &task)) bpf_map_delete_elem(&stack_buffers, &task);

  const struct Touch touch = {thread->call.stack, bpf_ktime_get_ns(),
                              samples ? kPagesPerSample : 1};
  if (bpf_map_update_elem(&touches, &key, &touch, BPF_ANY) != 0) {
    __sync_fetch_and_add(&process->missed_faults, 1);
  }
  return 0;
}
