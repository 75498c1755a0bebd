// A call that is made in a signal handler is not nested in the call that the signal interrupted.
//
// The kernel tells when a thread gets a signal, but not when the handler ends. So after a signal
// the thread's calls are suspended: they are put aside, and the handler starts with none. A
// suspended call is taken up again when it returns, or when it is seen to make a call of its own.
// One that a handler has left by siglongjmp stays aside until its place on the stack or its slot is
// reused.
#pragma once

#include "bpf/calls.h"
#include "bpf/nesting.h"
#include "bpf/unwind.h"

enum {
// The least that a signal puts between the interrupted stack pointer and the handler's.
#ifdef ABI_X86
  kSignalFrameBytes = 1024,
#elif defined(ABI_ARM64)
  kSignalFrameBytes = 4096,
#else
  kSignalFrameBytes = 640,
#endif
  kDeepestAllocator = 65536,  // No allocator uses more of the stack.
  kDeepestAllocatorFrames = 64,
  kSameStackBytes = 256,  // A call that is less than this above another is on the same stack.
};

enum CallKind { kAllocating, kOuterNew, kOuterRelease, kClosing };
enum Ancestry { kCannotTell, kIsCaller, kIsInterrupted, kIsOver };

SEC("raw_tp/signal_deliver")
int on_signal(void* context) {
  const __u64 task = bpf_get_current_pid_tgid();
  struct Thread* thread = bpf_map_lookup_elem(&threads, &task);
  if (thread) thread->signalled = true;
  return 0;
}

// A Closing passes through thread->call, which is free when a probe begins.
static __always_inline struct Call* call_of_kind(struct Thread* thread, __u64 kind) {
  return kind == kClosing      ? &thread->call
         : kind == kAllocating ? &thread->allocating
         : kind == kOuterNew   ? &thread->outer_new
                               : &thread->outer_release;
}

static __always_inline struct CallKey slot_key(const struct Thread* thread, __u64 slot) {
  return (struct CallKey){thread->process, kMaxHeaps + slot, thread->window.thread};
}

static __always_inline void free_slot(struct Thread* thread, __u64 slot) {
  const struct CallKey key = slot_key(thread, slot);
  bpf_map_delete_elem(&open_calls, &key);
  thread->suspended.used &= ~(1 << slot);
}

// Gives the slot's stack pointer, or 0 if the slot is free.
static __always_inline __u64 suspended_sp(const struct Thread* thread, __u64 slot) {
  barrier_var(slot);
  if (slot >= kSuspendedSlots) return 0;
  return thread->suspended.sp[slot] & -(__u64)(thread->suspended.used >> slot & 1);
}

__noinline int suspend_call(struct Thread* thread, struct Process* process, __u64 kind) {
  if (!thread || !process) return 0;
  struct Call* call = call_of_kind(thread, kind);
  if (!call->sp) return 0;
  struct Suspended* suspended = &thread->suspended;
  const __u64 first = kind * kSlotsPerKind;
  __u64 slot = first;
  while (slot < first + kSlotsPerKind && slot < kSuspendedSlots && suspended->used >> slot & 1)
    ++slot;
  if (slot == first + kSlotsPerKind) slot = first + suspended->turn++ % kSlotsPerKind;

  // Linux 6.1 takes no value from memory that a function was passed.
  const struct CallKey key = slot_key(thread, slot);
  bpf_map_update_elem(&open_calls, &key, zeroes, BPF_NOEXIST);
  struct Call* kept = bpf_map_lookup_elem(&open_calls, &key);
  barrier_var(slot);
  if (kept && slot < kSuspendedSlots) {
    *kept = *call;
    suspended->sp[slot] = call->sp;
    suspended->used |= 1 << slot;
  } else if (kind == kAllocating) {
    lose_track(process, kMallocHeapId);
  }
  call->sp = 0;
  return 0;
}

__noinline int suspend_calls(struct Thread* thread, struct Process* process) {
  if (!thread) return 0;
  thread->signalled = false;
  if (thread->just_recorded && !thread->first_claim.stack)
    thread->contested = thread->just_recorded;
  suspend_call(thread, process, kAllocating);
  suspend_call(thread, process, kOuterNew);
  suspend_call(thread, process, kOuterRelease);
#pragma nounroll
  for (__u64 index = 0; index < 2 * kClosingSlots; ++index) {
    struct Closing* closing = &thread->closing[index / 2][index % 2];
    struct Call* call = &thread->call;
    call->sp = closing->sp;
    call->return_address = closing->return_address;
    call->address = closing->handle;
    call->probe_index = closing->probe_index;
    call->probe.heap = closing->heap;
    suspend_call(thread, process, kClosing);
    closing->sp = 0;
  }
  return 0;
}

__noinline int resume_call(struct Thread* thread, __u64 slot) {
  if (!thread) return 0;
  const struct CallKey key = slot_key(thread, slot);
  const struct Call* kept = bpf_map_lookup_elem(&open_calls, &key);
  const __u64 kind = slot / kSlotsPerKind;
  if (kept && kind == kClosing) {
    thread->closing[kept->probe.heap % kClosingSlots][0] = (struct Closing){
        kept->sp, kept->return_address, kept->address, kept->probe_index, kept->probe.heap};
  } else if (kept) {
    *call_of_kind(thread, kind) = *kept;
  }
  free_slot(thread, slot);
  return 0;
}

// A function returns whose return address is at `sp`. Releases are not seen to return.
__noinline int resume_returning(struct Thread* thread, __u64 sp) {
  if (!thread) return 0;
#pragma nounroll
  for (__u64 slot = 0; slot < kOuterRelease * kSlotsPerKind; ++slot) {
    if (suspended_sp(thread, slot) == sp) resume_call(thread, slot);
  }
  return 0;
}

struct Ascent {
  struct Walker walker;
  __u64 sp;  // Where it ends.
};

static long ascend(__u32 turn, struct Ascent* ascent) {
  const struct Walk* walk = &ascent->walker.thread->walk;
  if (walk->left_handler || walk->sp >= ascent->sp) return 1;
  return walk_frame(turn, &ascent->walker) ? 1 : 0;
}

// Walks from thread->call up to the call that was entered at `entry_sp`.
__noinline int find_ancestry(struct Thread* thread, struct Process* process, __u64 entry_sp) {
  if (!thread || !process || unwind_mode != kUnwindTables) return kCannotTell;
  struct Walk* walk = &thread->walk;
  const __u64 pc = walk->pc, sp = walk->sp, fp = walk->fp, link = walk->link;
  struct Ascent ascent = {{thread, process, per_thread(&stack_buffers)},
                          entry_sp + kPushedWords * thread->word_size};
  walk->stale = process->unloads ^ process->code_unloads;
  walk->count = walk->left_handler = 0;
  REPEAT(kDeepestAllocatorFrames, ascend, &ascent);
  // Only on x86 does a walk know a signal frame, and so that it has passed none.
  const int ancestry = walk->left_handler                     ? kIsInterrupted
                       : walk->sp == ascent.sp                ? kIsCaller
                       : kPushedWords && walk->sp > ascent.sp ? kIsOver
                                                              : kCannotTell;
  walk->pc = pc;
  walk->sp = sp;
  walk->fp = fp;
  walk->link = link;
  return ancestry;
}

// Resumes the call in `slot` if it has made thread->call, and forgets it if it is over.
__noinline int review_slot(struct Thread* thread, struct Process* process, __u64 slot) {
  if (!thread || !process) return 0;
  const __u64 sp = suspended_sp(thread, slot);
  const __s64 depth = sp - thread->call.sp;
  const bool is_allocation = slot < kSlotsPerKind;
  const bool is_close = slot >= kClosing * kSlotsPerKind;
  // Only these make calls from so deep down that a signal frame would fit in between.
  if (!sp || depth <= -kSameStackBytes ||
      depth >= (is_allocation || is_close ? kDeepestAllocator : kSignalFrameBytes)) {
    return 0;
  }
  const struct CallKey key = slot_key(thread, slot);
  const struct Call* kept = bpf_map_lookup_elem(&open_calls, &key);
  const bool is_near = depth < kSignalFrameBytes;
  int ancestry = kCannotTell;
  if (!kept || !is_within(thread, kept, is_allocation)) {
    // Except on x86, a function that is interrupted may have its return address in a register.
    if (is_near || kPushedWords) ancestry = kIsOver;
  } else if (is_close) {
    const struct Call* call = &thread->call;
    if (call->address == kept->address && call->probe.heap == kept->probe.heap)
      ancestry = kIsCaller;
  } else {
    if (is_allocation && depth > 0) ancestry = find_ancestry(thread, process, sp);
    if (ancestry == kCannotTell && is_near) ancestry = kIsCaller;
  }
  if (ancestry == kIsCaller) resume_call(thread, slot);
  if (ancestry != kIsOver) return 0;
  // Nothing tells whether an abandoned resize had released its block.
  if (kept && is_allocation && kept->old.stack) lose_track(process, kMallocHeapId);
  free_slot(thread, slot);
  return 0;
}

__noinline int resume_callers(struct Thread* thread, struct Process* process) {
  if (!thread) return 0;
#pragma nounroll
  for (__u64 slot = 0; slot < kSuspendedSlots; ++slot) {
    if (thread->suspended.used >> slot & 1) review_slot(thread, process, slot);
  }
  return 0;
}

static __always_inline void forget_suspended(struct Thread* thread) {
#pragma nounroll
  for (__u64 slot = 0; slot < kSuspendedSlots && thread->suspended.used; ++slot) {
    free_slot(thread, slot);
  }
}
