// The kernel's own slab objects and pages, from the kmem tracepoints as Linux 6.1 shaped them.
//
// Every map is allocated beforehand: one that grew would cause the very events that fill it.
// clang-format off
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
// clang-format on

#include "bpf/abi.h"

char LICENSE[] SEC("license") = "GPL";

struct kmem_cache {
  unsigned int size;
  const char* name;
} __attribute__((preserve_access_index));

enum {
  kLargestKmalloc = 2 * kPageBytes,  // Larger requests get pages, and are seen as such.
  kZeroSizePointer = 16,
  kMovable = 8,  // The flag of processes' own pages, and of the page cache.
  kFull = -7,    // -E2BIG
  kExists = -17,
};

#define HASH_MAP(name, entries, key_type, value_type) \
  struct {                                            \
    __uint(type, BPF_MAP_TYPE_HASH);                  \
    __uint(max_entries, entries);                     \
    __type(key, key_type);                            \
    __type(value, value_type);                        \
  } name SEC(".maps")

HASH_MAP(kernel_blocks, 1, __u64, struct KernelBlock);
HASH_MAP(kernel_sites, 32768, struct KernelSiteKey, struct KernelSite);
HASH_MAP(cache_names, 2048, __u64, struct CacheName);

struct {
  __uint(type, BPF_MAP_TYPE_STACK_TRACE);
  __uint(max_entries, 32768);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, kKernelFrames * sizeof(__u64));
} kernel_traces SEC(".maps");

// An interrupt that finds its bucket of a map locked is turned away.
__u64 skipped_allocs = 0, skipped_frees = 0;
__u64 dropped = 0;

// Two stacks may want one slot. Without one of the tracing machinery's frames, it gets another.
static __always_inline long find_trace(void* context) {
  long trace = kExists;
#pragma unroll
  for (int skip = 0; skip < 3; ++skip) {
    if (trace == kExists) trace = bpf_get_stackid(context, &kernel_traces, skip);
  }
  return trace < 0 ? -1 : trace;
}

static __always_inline int record(void* context, __u64 address, __u64 caller, __u64 cache,
                                  __u32 size) {
  if (address <= kZeroSizePointer) return 0;
  const struct KernelBlock* stale = bpf_map_lookup_elem(&kernel_blocks, &address);
  struct KernelSite* site = stale ? bpf_map_lookup_elem(&kernel_sites, &stale->site) : NULL;
  if (site) __sync_fetch_and_add(&site->unseen_frees, 1);

  struct KernelBlock block = {
      {caller, find_trace(context)}, cache, size, bpf_get_current_pid_tgid() >> 32};
  bpf_get_current_comm(block.command, sizeof block.command);
  const struct KernelSite none = {};
  long error = 0;
  site = bpf_map_lookup_elem(&kernel_sites, &block.site);
  if (!site) {
    error = bpf_map_update_elem(&kernel_sites, &block.site, &none, BPF_NOEXIST);
    site = bpf_map_lookup_elem(&kernel_sites, &block.site);
  }
  if (site) error = bpf_map_update_elem(&kernel_blocks, &address, &block, BPF_ANY);
  if (error == kFull) {
    __sync_fetch_and_add(&dropped, 1);
  } else if (error || !site) {
    __sync_fetch_and_add(&skipped_allocs, 1);
  } else {
    __sync_fetch_and_add(&site->allocs, 1);
    __sync_fetch_and_add(&site->allocated_bytes, size);
  }
  return 0;
}

static __always_inline int forget(__u64 address) {
  if (bpf_map_lookup_elem(&kernel_blocks, &address) &&
      bpf_map_delete_elem(&kernel_blocks, &address) != 0) {
    __sync_fetch_and_add(&skipped_frees, 1);
  }
  return 0;
}

// Caller, object, cache.
SEC("raw_tp/kmem_cache_alloc")
int on_cache_alloc(__u64* arguments) {
  const __u64 key = arguments[2];
  const struct kmem_cache* cache = (const void*)key;
  if (!bpf_map_lookup_elem(&cache_names, &key)) {
    struct CacheName name = {};
    bpf_probe_read_kernel_str(name.text, sizeof name.text, BPF_CORE_READ(cache, name));
    bpf_map_update_elem(&cache_names, &key, &name, BPF_NOEXIST);
  }
  return record(arguments, arguments[1], arguments[0], key, BPF_CORE_READ(cache, size));
}

// Caller, object, bytes asked for, bytes given.
SEC("raw_tp/kmalloc")
int on_kmalloc(__u64* arguments) {
  if (arguments[3] > kLargestKmalloc) return 0;
  return record(arguments, arguments[1], arguments[0], kKmallocCache, arguments[3]);
}

// Page, order, flags.
SEC("raw_tp/mm_page_alloc")
int on_page_alloc(__u64* arguments) {
  if (arguments[2] & kMovable) return 0;
  return record(arguments, arguments[0], 0, kPageCache, kPageBytes << (arguments[1] & 15));
}

SEC("raw_tp/kmem_cache_free")
int on_cache_free(__u64* arguments) { return forget(arguments[1]); }

SEC("raw_tp/kfree")
int on_kfree(__u64* arguments) { return forget(arguments[1]); }

SEC("raw_tp/mm_page_free")
int on_page_free(__u64* arguments) { return forget(arguments[0]); }
