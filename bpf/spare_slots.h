// Under --all-pids --exact a program is traced before user space has heard of it. It takes a slot
// that user space has made ready, and the event says all that /proc may no longer tell.
#pragma once

#include "bpf/shared_maps.h"
#include "bpf/task_types.h"

enum { kMaxPathSteps = 64 };

struct {
  __uint(type, BPF_MAP_TYPE_QUEUE);
  __uint(max_entries, kMaxProcesses);
  __type(value, __u32);
} spare_slots SEC(".maps");

// Raw tracepoints are not preempted.
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct ProgramEvent);
} program_events SEC(".maps");

static __always_inline struct Process* take_slot(struct task_struct* task,
                                                 struct LifecycleEvent* event) {
  __u32 slot = kNoSlot;
  struct Process* process =
      bpf_map_pop_elem(&spare_slots, &slot) == 0 ? bpf_map_lookup_elem(&processes, &slot) : NULL;
  if (!process) return NULL;
  event->slot = slot;
  event->epoch = process->epoch;
  const __u64 top = BPF_CORE_READ(task, mm, task_size);
  process->word_size = top >> 32 ? 8 : 4;
  process->executable_start = BPF_CORE_READ(task, mm, start_code);
  process->executable_end = BPF_CORE_READ(task, mm, end_code);
  process->library_floor = top >> 32 ? top - top / 8 : 1 << 16;
  return process;
}

struct PathWalk {
  struct dentry* dentry;
  struct mount* mount;
  struct ProgramEvent* event;
};

static long climb(__u32 step, struct PathWalk* walk) {
  struct dentry* dentry = walk->dentry;
  struct mount* mount = walk->mount;
  if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
    walk->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
    walk->mount = BPF_CORE_READ(mount, mnt_parent);
    return walk->mount == mount ? 1 : 0;
  }
  __u64 size = walk->event->exec.path_size;
  barrier_var(size);
  if (size >= kMaxPath) return 1;
  const long length =
      bpf_probe_read_kernel_str(&walk->event->path[size], 256, BPF_CORE_READ(dentry, d_name.name));
  if (length > 0) walk->event->exec.path_size += length;
  walk->dentry = BPF_CORE_READ(dentry, d_parent);
  return walk->dentry == dentry ? 1 : 0;
}

static __always_inline void send_with_path(struct task_struct* task,
                                           const struct LifecycleEvent* exec) {
  const __u32 zero = 0;
  struct ProgramEvent* event = bpf_map_lookup_elem(&program_events, &zero);
  if (!event) return;
  event->exec = *exec;
  struct file* file = BPF_CORE_READ(task, mm, exe_file);
  char* inner = (char*)BPF_CORE_READ(file, f_path.mnt);
  struct PathWalk walk = {BPF_CORE_READ(file, f_path.dentry),
                          (void*)(inner - bpf_core_field_offset(struct mount, mnt)), event};
  bpf_loop(kMaxPathSteps, climb, &walk, 0);
  send(event, sizeof *event);
}
