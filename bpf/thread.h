// Settings, and each thread's working memory. Uprobe programs can be preempted, so nothing that
// they scribble on may be per CPU.
#pragma once

#include "bpf/shared_maps.h"

const volatile __u32 unwind_mode = kUnwindTables;
const volatile __u32 max_depth = 128;
const volatile __u32 heap_count = 1;  // Not counting heaps that are only marked.
const volatile __u64 min_size = 0;
const volatile __u64 max_size = ~0ULL;
const volatile __u64 pid_namespace_device = 0;
const volatile __u64 pid_namespace_inode = 0;
const volatile __u8 in_first_pid_namespace = false;
const volatile __u8 checks_overflows = false;
const volatile __u8 watches_site = false;
const volatile __u64 code_bits = ~0ULL;  // Above them, arm64 may sign a return address.
const volatile __u32 cache_size = 1;     // A power of two.

enum { kTrailSlots = kPushedWords ? 54 : 2 };  // Only x86 recalls walks.

// The words that a walk has read, by their distance from the stack pointer.
struct KnownWalk {
  __u64 check;  // Of where it began, those words, and `stack`.
  __u64 stack;
  __u16 count;
  __u16 needs_fp;  // It also used the first frame pointer.
  __u16 slots[kTrailSlots];
};

struct Walk {
  __u64 pc, sp, fp;
  __u64 link;  // The innermost frame's link register, where that is known.
  __u64 hash;
  __u32 count;
  __u32 outcome;
  __u32 low, high;  // Of a binary search.
  __u64 stale;      // A library was unloaded, and user space had not caught up when the walk began.
  __u64 wanted;
  struct CodeRange range;
  struct Row row;
  __u64 first_sp;
  __u64 fp_slot;       // Where fp was read. 0: it is still the first one.
  __u64 left_handler;  // It has passed a signal frame.
  struct KnownWalk trail;
};

// A call of a resource's close function, which may pass its handle on to another.
struct Closing {
  __u64 sp, return_address, handle;
  __u32 probe_index, heap;
};
enum { kClosingSlots = 4 };

// Calls that a signal handler may have interrupted. See signals.h.
enum { kKindsOfCall = 4, kSlotsPerKind = 5, kSuspendedSlots = kKindsOfCall * kSlotsPerKind };
struct Suspended {
  __u32 used;  // A bit for each slot.
  __u32 turn;  // Chooses the slot to take when all of a kind are used.
  __u64 sp[kSuspendedSlots];
};

struct Thread {
  __u32 process;
  __u32 rank;
  __u32 pid, tid;  // In mlbpf's PID namespace; 0 if that cannot be told.
  __u32 word_size;
  __u32 armed;
  __u64 registers[kRegCount];

  struct Call call;        // What the running probe is about.
  struct Call allocating;  // The outermost call of the allocator. All within it is its own affair.
  struct Call outer_new;   // The operator new that the next allocation may belong to.
  struct Call outer_release;  // The last release, which may still be passing its block on.
  struct Closing closing[kClosingSlots][2];  // By heap: the outermost, and the last within it.
  __u64 reentering;     // The stack pointer of a release that is about to pass its entry again.
  __u64 default_owner;  // Its address, or 0.
  struct FreedBlock found;
  struct Walk walk;
  __u32 zeroed;  // Of the return site that is being handled.

  __u32 signalled;  // It has been given a signal since its last probe.
  struct Suspended suspended;
  // A block is recorded a moment before the allocator has taken it off its list, and a handler that
  // runs in that moment can be given it too.
  __u64 just_recorded;       // By the last probe.
  __u64 contested;           // What that was when a signal came.
  struct Block first_claim;  // Its record, while the handler has the block.
  union {
    struct OverflowEvent overflow;
    struct WriteEvent write;
  };

  __u64 window_size;  // Of window.bytes, which mirrors the target from window.address.
  struct StackChunkEvent window;
  __u8 overread[8];
};

#define PER_THREAD_MAP(name, value_type)  \
  struct {                                \
    __uint(type, BPF_MAP_TYPE_HASH);      \
    __uint(map_flags, BPF_F_NO_PREALLOC); \
    __uint(max_entries, 1);               \
    __type(key, __u64);                   \
    __type(value, value_type);            \
  } name SEC(".maps")

PER_THREAD_MAP(threads, struct Thread);
PER_THREAD_MAP(stack_buffers, struct StackEvent);

const __u8 zeroes[4096] = {};
_Static_assert(sizeof(struct Thread) <= 4032, "with a hash entry's header, at most 4 KiB");

static __always_inline void* per_thread(void* map) {
  const __u64 key = bpf_get_current_pid_tgid();
  void* value = bpf_map_lookup_elem(map, &key);
  if (value) return value;
  bpf_map_update_elem(map, &key, zeroes, BPF_NOEXIST);
  return bpf_map_lookup_elem(map, &key);
}

static __always_inline void adopt_thread(struct Thread* thread, const struct Process* process) {
  const __u64 global = bpf_get_current_pid_tgid();
  struct bpf_pidns_info ids = {};
  if (in_first_pid_namespace) {
    ids.pid = global;
    ids.tgid = global >> 32;
  } else {
    bpf_get_ns_current_pid_tgid(pid_namespace_device, pid_namespace_inode, &ids, sizeof ids);
  }
  thread->pid = ids.tgid;
  thread->tid = ids.pid;
  thread->window.thread = global;
  thread->process = process->id;
  thread->word_size = process->word_size;
  thread->rank = 0;
  thread->allocating.sp = thread->outer_new.sp = thread->outer_release.sp = 0;
  thread->reentering = thread->default_owner = 0;
  thread->suspended.used = thread->contested = thread->first_claim.stack = 0;
}

static __always_inline __u64 to_word(const struct Thread* thread, __u64 value) {
  return thread->word_size == 4 ? (__u32)value : value;
}

// 0 if it cannot be read.
static __always_inline __u64 read_word(const struct Thread* thread, __u64 address) {
  __u64 word = 0;
  bpf_probe_read_user(&word, thread->word_size == 4 ? 4 : 8, (const void*)address);
  return word;
}

// The kernel's return trampoline is at the start of a page.
static __always_inline bool is_return_of(__u64 word, __u64 return_address, bool or_trampoline) {
  word &= code_bits;
  return word == return_address || (or_trampoline && word && word % 4096 == 0);
}

// Is the call that was entered at `sp` still under way, as seen from thread->call?
#ifdef ABI_X86
static __always_inline bool is_running(struct Thread* thread, __u64 sp, __u64 return_address,
                                       bool or_trampoline) {
  return is_return_of(read_word(thread, sp), return_address, or_trampoline);
}
#else
// It has put its return address somewhere in its frame.
__noinline int is_running(struct Thread* thread, __u64 sp, __u64 return_address,
                          bool or_trampoline) {
  enum { kFrameWords = 64 };
  if (!thread) return false;
  if (sp == thread->call.sp) {
    return is_return_of(thread->call.return_address, return_address, or_trampoline);
  }
#pragma nounroll
  for (__u64 words = 1; words <= kFrameWords; ++words) {
    const __u64 slot = sp - words * thread->word_size;
    if (slot < thread->call.sp) break;
    if (is_return_of(read_word(thread, slot), return_address, or_trampoline)) return true;
  }
  return false;
}
#endif

// Stops at the end of the page, since a read that crosses the end of the stack fails whole.
static __always_inline bool fill_window(struct Thread* thread, __u64 address) {
  __u64 size = 4096 - (address & 4095);
  if (size > kChunkBytes) size = kChunkBytes;
  const bool ok = bpf_probe_read_user(thread->window.bytes, size, (const void*)address) == 0;
  thread->window.address = address;
  thread->window_size = ok ? size : 0;
  return ok;
}

// The verifier takes no load on MIPS that may be unaligned, so there a word is read by bytes.
#ifdef ABI_MIPS
typedef __u64 WindowWord __attribute__((aligned(1)));
#else
typedef __u64 WindowWord;
#endif

// One bulk read costs about as much as one word, so stacks are read through the window.
static __always_inline __u64 read_stack(struct Thread* thread, __u64 address) {
  __u64 offset = address - thread->window.address;
  if (offset >= thread->window_size) {
    if (!fill_window(thread, address)) return 0;
    offset = 0;
  }
  // Without the variable, clang would keep the alignment of the bytes.
  const WindowWord* word = (const void*)&thread->window.bytes[offset & (kChunkBytes - 1)];
  return to_word(thread, *word);
}

static __always_inline __u64 mix(__u64 hash, __u64 value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
  return hash ^ (hash >> 29);
}
