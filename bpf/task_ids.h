// The ids of tasks as mlbpf's own PID namespace numbers them.
#pragma once

// clang-format off
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
// clang-format on

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
  unsigned int inum;
};
struct pid_namespace {
  struct ns_common ns;
};
struct upid {
  int nr;
  struct pid_namespace* ns;
};
struct pid {
  unsigned int level;
  struct upid numbers[1];
};
struct task_struct___ids {
  struct pid* thread_pid;
};
#pragma clang attribute pop

enum { kMaxNamespaceDepth = 33 };

const volatile __u32 pid_namespace_inode = 0;

// 0 if the task is outside our namespace.
static __noinline __u32 local_id(const void* any_task) {
  const struct task_struct___ids* task = any_task;
  struct pid* pid = BPF_CORE_READ(task, thread_pid);
  const __u32 depth = BPF_CORE_READ(pid, level);
  const char* numbers = (const char*)pid + bpf_core_field_offset(pid->numbers);
  for (__u32 level = 0; level < kMaxNamespaceDepth && level <= depth; ++level) {
    const struct upid* number = (const void*)(numbers + level * bpf_core_type_size(struct upid));
    if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace_inode) return BPF_CORE_READ(number, nr);
  }
  return 0;
}
