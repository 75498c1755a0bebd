// The few kernel fields that following processes needs. CO-RE finds where they are.
#pragma once

#include "bpf/task_ids.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
typedef struct {
  int counter;
} atomic_t;
struct qstr {
  const unsigned char* name;
};
struct dentry {
  struct dentry* d_parent;
  struct qstr d_name;
};
struct vfsmount {
  struct dentry* mnt_root;
};
struct mount {
  struct mount* mnt_parent;
  struct dentry* mnt_mountpoint;
  struct vfsmount mnt;
};
struct path {
  struct vfsmount* mnt;
  struct dentry* dentry;
};
struct file {
  struct path f_path;
};
struct mm_struct {
  unsigned long task_size, start_code, end_code;
  struct file* exe_file;
};
struct signal_struct {
  atomic_t live;
  int group_exit_code;
  unsigned int flags;
  struct task_struct* group_exec_task;
  struct mm_struct* oom_mm;
};
struct task_struct {
  int pid;
  int tgid;
  char comm[16];
  struct mm_struct* mm;
  struct task_struct* real_parent;
  struct task_struct* group_leader;
  struct signal_struct* signal;
};
#pragma clang attribute pop
