// Tells user space of forks, execs and exits, for processes that mlbpf did not start. Processes
// outside its PID namespace have no number there and are never mentioned.
//
// Raw tracepoints, because the classic ones are skipped when they nest.
#include "bpf/shared_maps.h"
#include "bpf/task_ids.h"

char LICENSE[] SEC("license") = "GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
typedef struct {
  int counter;
} atomic_t;
struct signal_struct {
  atomic_t live;
  unsigned int flags;
  struct task_struct* group_exec_task;
};
struct task_struct {
  int pid;
  int tgid;
  void* mm;
  struct task_struct* group_leader;
  struct signal_struct* signal;
};
#pragma clang attribute pop

enum { kSignalGroupExit = 4 };

const volatile __u8 announce_all = false;  // Also processes that are not followed.

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 2 * kMaxProcesses);
  __type(key, __u32);
  __type(value, struct Followed);
} followed SEC(".maps");

static __always_inline __u32 local_pid(struct task_struct* task) {
  return local_id(BPF_CORE_READ(task, group_leader));
}

static __always_inline bool announce(enum EventKind kind, __u32 pid, __u32 other, __u64 serial) {
  struct LifecycleEvent event = {{kind}, pid, other, serial};
  return send(&event, sizeof event);
}

static __always_inline struct Process* process_of(const struct Followed* entry) {
  return entry ? bpf_map_lookup_elem(&processes, &entry->slot) : NULL;
}

// The child is followed from this moment, so that its own children are not missed while user space
// catches up.
SEC("raw_tp/sched_process_fork")
int on_fork(__u64* arguments) {
  struct task_struct* parent = (void*)arguments[0];
  struct task_struct* child = (void*)arguments[1];
  if (BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid)) return 0;
  const __u32 parent_pid = local_pid(parent);
  const __u32 pid = local_id(child);
  const struct Followed* parent_entry = bpf_map_lookup_elem(&followed, &parent_pid);
  if (!pid || (!parent_entry && !announce_all)) return 0;

  const struct Followed entry = {parent_entry ? bpf_ktime_get_ns() : 0, kNoSlot};
  const bool shares_memory = BPF_CORE_READ(child, mm) == BPF_CORE_READ(parent, mm);
  if ((parent_entry && bpf_map_update_elem(&followed, &pid, &entry, BPF_ANY) != 0) ||
      !announce(shares_memory ? kEventVfork : kEventFork, pid, parent_pid, entry.serial)) {
    struct Process* process = process_of(parent_entry);
    if (process) count_drop(process);
  }
  return 0;
}

// The probes go quiet here, before the new program's first instruction.
SEC("raw_tp/sched_process_exec")
int on_exec(__u64* arguments) {
  struct task_struct* task = (void*)arguments[0];
  const __u32 pid = local_id(task);
  const struct Followed* entry = bpf_map_lookup_elem(&followed, &pid);
  if (!pid || (!entry && !announce_all)) return 0;
  struct Process* process = process_of(entry);
  if (process) __sync_fetch_and_add(&process->epoch, 1);
  announce(kEventExec, pid, (int)arguments[1] != BPF_CORE_READ(task, pid),
           entry ? entry->serial : 0);
  return 0;
}

static __always_inline bool whole_program_ends(struct signal_struct* signal) {
  return BPF_CORE_READ(signal, flags) & kSignalGroupExit ||
         (bpf_core_field_exists(signal->group_exec_task) && BPF_CORE_READ(signal, group_exec_task));
}

SEC("raw_tp/sched_process_exit")
int on_exit(__u64* arguments) {
  struct task_struct* task = (void*)arguments[0];
  const __u32 pid = local_pid(task);
  const struct Followed* entry = bpf_map_lookup_elem(&followed, &pid);
  if (!entry) return 0;
  const __u64 serial = entry->serial;
  if (BPF_CORE_READ(task, signal, live.counter) == 0) {
    if (bpf_map_delete_elem(&followed, &pid) == 0) announce(kEventExit, pid, 0, serial);
    return 0;
  }
  const __u32 thread = local_id(task);
  if (thread != entry->anchor || whole_program_ends(BPF_CORE_READ(task, signal))) return 0;
  struct Process* process = process_of(entry);
  if (process && entry->anchor_is_vital) __sync_fetch_and_add(&process->epoch, 1);
  announce(kEventAnchorExit, pid, thread, serial);
  return 0;
}
