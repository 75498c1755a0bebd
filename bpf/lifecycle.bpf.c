// Tells user space of forks, execs and exits, for processes that mlbpf did not start. Processes
// outside its PID namespace have no number there and are never mentioned.
//
// Raw tracepoints, because the classic ones are skipped when they nest.
#include "bpf/spare_slots.h"

char LICENSE[] SEC("license") = "GPL";

enum { kSignalGroupExit = 4, kSignalBits = 0x7f };

const volatile __u8 whole_families = false;  // Otherwise only a probed process's children follow.
const volatile __u8 whole_machine = false;   // Any process that is killed for memory is told of.
const volatile __u32 tracer_pid = 0;         // If set, every other program takes a spare slot.
__u8 announce_all = false;                   // Also processes that are not followed.

static __always_inline __u32 local_pid(struct task_struct* task) {
  return local_id(BPF_CORE_READ(task, group_leader));
}

static __always_inline struct LifecycleEvent make_event(enum EventKind kind,
                                                        struct task_struct* task, __u32 pid,
                                                        const struct Followed* entry) {
  struct LifecycleEvent event = {{kind}, pid, 0, entry ? entry->serial : 0, bpf_ktime_get_ns(),
                                 kNoSlot};
  BPF_CORE_READ_STR_INTO(&event.name, task, group_leader, comm);
  return event;
}

static __always_inline struct Process* process_of(const struct Followed* entry) {
  return entry ? bpf_map_lookup_elem(&processes, &entry->slot) : NULL;
}

static __always_inline void silence(const struct Followed* entry) {
  struct Process* process = process_of(entry);
  if (process && !entry->borrows) __sync_fetch_and_add(&process->epoch, 1);
}

// The child is followed from this moment, so that its own children are not missed while user space
// catches up.
SEC("raw_tp/sched_process_fork")
int on_fork(__u64* arguments) {
  struct task_struct* parent = (void*)arguments[0];
  struct task_struct* child = (void*)arguments[1];
  if (BPF_CORE_READ(child, pid) != BPF_CORE_READ(child, tgid)) return 0;
  const __u32 parent_pid = local_pid(parent);
  const struct Followed* parent_entry = bpf_map_lookup_elem(&followed, &parent_pid);
  const bool follow = parent_entry && (whole_families || parent_entry->slot != kNoSlot ||
                                       parent_entry->has_inherited);
  const __u32 pid = follow || announce_all ? local_id(child) : 0;
  if (!pid) return 0;

  const bool shares_memory = BPF_CORE_READ(child, mm) == BPF_CORE_READ(parent, mm);
  struct Followed entry = {follow ? bpf_ktime_get_ns() : 0, kNoSlot, .has_inherited = true};
  struct LifecycleEvent event =
      make_event(shares_memory ? kEventVfork : kEventFork, child, pid, &entry);
  event.other = parent_pid;
  if (tracer_pid && parent_entry && shares_memory) {
    entry.slot = parent_entry->slot;
    entry.borrows = true;
  } else if (tracer_pid) {
    struct Process* process = take_slot(child, &event);
    if (process) process->complete_heaps = 0;
    entry.slot = event.slot;
  }
  if ((follow && bpf_map_update_elem(&followed, &pid, &entry, BPF_ANY) != 0) ||
      !send(&event, sizeof event)) {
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
  struct Followed* entry = bpf_map_lookup_elem(&followed, &pid);
  const bool takes_slot = tracer_pid && BPF_CORE_READ(task, real_parent, tgid) != tracer_pid;
  if (!pid || (!entry && !announce_all && !takes_slot)) return 0;
  end_links_at_exec(entry);
  silence(entry);
  struct LifecycleEvent event = make_event(kEventExec, task, pid, entry);
  event.other = (int)arguments[1] != BPF_CORE_READ(task, pid);
  if (!takes_slot) {
    send(&event, sizeof event);
    return 0;
  }
  take_slot(task, &event);
  if (!entry) event.serial = event.time_ns;
  const struct Followed renewed = {event.serial, event.slot};
  bpf_map_update_elem(&followed, &pid, &renewed, BPF_ANY);
  send_with_path(task, &event);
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
  const bool out_of_memory = BPF_CORE_READ(task, signal, oom_mm) != NULL;
  if (!entry && !(pid && out_of_memory && whole_machine)) return 0;
  struct LifecycleEvent event = make_event(kEventExit, task, pid, entry);
  if (BPF_CORE_READ(task, signal, live.counter) == 0) {
    event.out_of_memory = out_of_memory;
    event.other = BPF_CORE_READ(task, signal, group_exit_code) & kSignalBits;
    if (tracer_pid) silence(entry);
    if (!entry || bpf_map_delete_elem(&followed, &pid) == 0) send(&event, sizeof event);
    return 0;
  }
  event.header.kind = kEventAnchorExit;
  event.other = local_id(task);
  if (!entry || event.other != entry->anchor || whole_program_ends(BPF_CORE_READ(task, signal))) {
    return 0;
  }
  if (entry->anchor_is_required) silence(entry);
  send(&event, sizeof event);
  return 0;
}
