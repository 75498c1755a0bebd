// Counts probe hits, to find out on a child of our own what this kernel's uprobes can do.
// clang-format off
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
// clang-format on

#include "bpf/processor.h"

char LICENSE[] SEC("license") = "GPL";

__u32 hits = 0;
__u64 first_pc = 0;

SEC("uprobe")
int count_hit(void* context) {
  if (!hits) first_pc = saved_register(context, kRegPc);
  __sync_fetch_and_add(&hits, bpf_get_attach_cookie(context));
  return 0;
}
