// Forks, execs and exits where the kernel does not describe its types. It knows less than
// lifecycle.bpf.c: only the first PID namespace, no kill for lack of memory, and a process is taken
// to end with the thread that its probes are tied to.
#include "bpf/shared_maps.h"

char LICENSE[] SEC("license") = "GPL";

enum { kCloneMemory = 0x100, kCloneThread = 0x10000, kTaskWordsToSearch = 1536 };

const volatile __u8 whole_families = false;
__u8 announce_all = false;
__u32 pid_offset = 0;  // In a task_struct.

// User space runs it once, on a thread whose id differs from that of its process.
SEC("raw_tp")
int find_pid_offset(void* context) {
  const char* task = (const char*)bpf_get_current_task();
  const __u64 ids = bpf_get_current_pid_tgid();
#pragma nounroll
  for (__u64 offset = 0; offset < 4 * kTaskWordsToSearch; offset += 4) {
    __u64 found;
    bpf_probe_read_kernel(&found, sizeof found, task + offset);
    if (found != ids) continue;
    pid_offset = offset;
    break;
  }
  return 0;
}

static __always_inline __u32 current_pid(void) { return bpf_get_current_pid_tgid() >> 32; }

static __always_inline bool tell(enum EventKind kind, __u32 pid, __u32 other,
                                 const struct Followed* entry) {
  struct LifecycleEvent event = {{kind}, pid, other, entry ? entry->serial : 0, bpf_ktime_get_ns(),
                                 kNoSlot};
  bpf_get_current_comm(event.name, sizeof event.name);
  return send(&event, sizeof event);
}

static __always_inline struct Process* process_of(const struct Followed* entry) {
  return entry ? bpf_map_lookup_elem(&processes, &entry->slot) : NULL;
}

static __always_inline void silence(const struct Followed* entry) {
  struct Process* process = process_of(entry);
  if (process) __sync_fetch_and_add(&process->epoch, 1);
}

// The new task, and the flags of clone.
SEC("raw_tp/task_newtask")
int on_fork(__u64* arguments) {
  const __u32 parent_pid = current_pid();
  const struct Followed* parent = bpf_map_lookup_elem(&followed, &parent_pid);
  const bool follow =
      parent && (whole_families || parent->slot != kNoSlot || parent->has_inherited);
  if (arguments[1] & kCloneThread || !(follow || announce_all)) return 0;
  __u32 pid = 0;
  bpf_probe_read_kernel(&pid, sizeof pid, (const char*)arguments[0] + pid_offset);
  if (!pid) return 0;
  const struct Followed entry = {follow ? bpf_ktime_get_ns() : 0, kNoSlot, .has_inherited = true};
  if ((follow && bpf_map_update_elem(&followed, &pid, &entry, BPF_ANY) != 0) ||
      !tell(arguments[1] & kCloneMemory ? kEventVfork : kEventFork, pid, parent_pid, &entry)) {
    struct Process* process = process_of(parent);
    if (process) count_drop(process);
  }
  return 0;
}

// The task, and the id that it had.
SEC("raw_tp/sched_process_exec")
int on_exec(__u64* arguments) {
  const __u32 pid = current_pid();
  struct Followed* entry = bpf_map_lookup_elem(&followed, &pid);
  end_links_at_exec(entry);
  silence(entry);
  if (entry || announce_all) tell(kEventExec, pid, (__u32)arguments[1] != pid, entry);
  return 0;
}

SEC("raw_tp/sched_process_exit")
int on_exit(void* context) {
  const __u32 pid = current_pid();
  const struct Followed* entry = bpf_map_lookup_elem(&followed, &pid);
  if (!entry || (__u32)bpf_get_current_pid_tgid() != (entry->anchor ? entry->anchor : pid))
    return 0;
  const struct Followed gone = *entry;
  silence(&gone);
  if (bpf_map_delete_elem(&followed, &pid) == 0) tell(kEventExit, pid, 0, &gone);
  return 0;
}
