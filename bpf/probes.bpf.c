// The programs behind every uprobe. They use no kernel type, so they load without kernel BTF.
#include "bpf/calls.h"
#include "bpf/faults.h"
#include "bpf/loader.h"
#include "bpf/nesting.h"
#include "bpf/python.h"
#include "bpf/signals.h"
#include "bpf/traps.h"
#include "bpf/unwind.h"
#include "bpf/watchpoints.h"

char LICENSE[] SEC("license") = "GPL";

static __always_inline __u64 operand(struct Thread* thread, __u64 where) {
  if (where >= kOperandStack) {
    return read_stack(thread, thread->call.sp + (where - kOperandStack) * thread->word_size);
  }
  where -= kOperandRegister;
  barrier_var(where);
  return where < kRegCount ? to_word(thread, thread->registers[where]) : 0;
}

// Describes the call that the probe is in, and sets up the walk of its stack.
__noinline int read_call(struct Thread* thread) {
  if (!thread) return 0;
  struct Call* call = &thread->call;
  const struct Probe* probe = &call->probe;
  call->sp = thread->registers[kRegSp] + probe->stack_moved;
  const bool mark = probe->flags & kMark;
#ifdef ABI_X86
  const __u64 caller = mark ? 0 : read_stack(thread, call->sp);
#else
  const __u64 caller = thread->registers[kRegLink] & code_bits;
  thread->walk.link = mark ? caller : 0;
#endif
  call->return_address = mark ? thread->registers[kRegPc] + 1 : caller;
  thread->walk.pc = call->return_address;
  thread->walk.sp = mark ? call->sp : call->sp + kPushedWords * thread->word_size;
  thread->walk.fp = to_word(thread, thread->registers[kRegFp]);

  call->address = operand(thread, probe->address);
  call->size = probe->size ? operand(thread, probe->size) : 1;
  call->count = operand(thread, probe->count);
  call->out = operand(thread, probe->out);
  call->extra = operand(thread, probe->extra);
  call->old.stack = call->entered_ns = call->escaped = call->inside_allocator = 0;
  call->outside_handlers = false;
  if (probe->role == kReport) return 0;

  call->address = to_handle(probe, call->address);
  if (probe->count) {
    // A product that overflows must not look like a request for nothing.
    const __u64 product = call->size * call->count;
    call->size = !product && call->size && call->count ? ~0ULL : product;
  }
  if (call->out && !mark) call->old_out = read_word(thread, call->out);
  if (probe->traits & kAddressInOut) call->address = call->old_out;
  if (probe->traits & kSizeInWords) call->size *= thread->word_size;
  return 0;
}

static __always_inline void find_stack(void* context, struct Hit hit) {
  if (unwind_mode == kUnwindFramePointers) {
    trace_frame_pointers(context, hit.thread, hit.process);
  } else {
    walk_stack(hit.thread, hit.process);
  }
  add_python_frames(hit.thread, hit.process, hit.thread->call.sp);
}

static __always_inline void borrow_from(struct Call* call, const struct Call* outer) {
  call->stack = outer->stack;
  call->outside_handlers = outer->outside_handlers;
  call->probe.family = outer->probe.family;
  call->probe.size = outer->probe.size;
  call->size = outer->size;
  // An owner that only the inner call names still counts.
  if (call->probe.traits & kExtraIsOwner) return;
  call->probe.traits = (call->probe.traits & ~kKnowsAlignment) | outer->probe.traits;
  call->extra = outer->extra;
}

static __always_inline void enter_release(void* context, struct Hit hit) {
  struct Thread* thread = hit.thread;
  struct Call* call = &thread->call;
  struct Call* outer = &thread->outer_release;
  if (call->address == call->probe.failure) return;

  // When a thread ends, glibc passes its cached blocks to free once more.
  const __s64 caller = call->return_address - thread->registers[kRegPc];
  bool may_be_unknown = caller > call->probe.own_code_start && caller <= call->probe.own_code_end;
  if (call->probe.heap != kMallocHeapId && !(call->probe.flags & kMark)) {
    may_be_unknown = is_passed_on(thread);
  }
  bool borrowed = false;
  if (call->probe.heap == kMallocHeapId && outer->probe_index != call->probe_index &&
      is_within(thread, outer, false)) {
    if (outer->probe.role == kRelease) {
      // The block is being passed on, or a wrapper is releasing the larger one around it.
      if (!find_block(look_for(thread, call->address), false)) return;
    } else if (outer->address == call->address) {
      if (call->probe.role == kWrapRelease) return;
      borrow_from(call, outer);
      call->probe_index = outer->probe_index;  // The next delete from this line is a new call.
      borrowed = true;
    }
  }
  if (!borrowed) find_stack(context, hit);
  if (call->probe.heap == kMallocHeapId) *outer = *call;
  if (call->probe.role == kRelease && retire_block(thread, hit.process, may_be_unknown)) {
    finish_release(thread, hit.process);
  }
}

static __always_inline void keep_open_call(struct Hit hit) {
  struct Call* call = &hit.thread->call;
  const struct CallKey key = {hit.thread->process, call->probe.heap, call->sp};
  const struct Call* earlier = bpf_map_lookup_elem(&open_calls, &key);
  if (earlier && is_within(hit.thread, earlier, false)) return;
  call->entered_ns = bpf_ktime_get_ns();
  if (bpf_map_update_elem(&open_calls, &key, call, BPF_ANY) != 0) {
    lose_track(hit.process, call->probe.heap);
  } else if (!earlier) {
    __sync_fetch_and_add(&hit.process->open_calls, 1);
  }
}

static __always_inline void enter_allocation(void* context, struct Hit hit) {
  struct Thread* thread = hit.thread;
  struct Call* call = &thread->call;
  const bool on_malloc_heap = call->probe.heap == kMallocHeapId;
  if (on_malloc_heap && call->probe.role != kResize && serves_new(thread)) {
    borrow_from(call, &thread->outer_new);
    if (call->probe.role == kWrapAllocate) {
      // It takes the outer one's place, since its own return may be the only one that is seen.
      call->probe.flags |= thread->outer_new.probe.flags & kRoundsSize;
      call->probe_index = thread->outer_new.probe_index;
    }
  } else if (call->probe.role == kReport && call->inside_allocator) {
    call->stack = 0;
  } else {
    find_stack(context, hit);
  }

  if (call->probe.role == kResize && call->address != call->probe.failure &&
      retire_block(thread, hit.process, false)) {
    call->old = thread->found.block;
  }
  if (call->probe.flags & kMark) {
    finish_call(thread, hit.process, call->out);
  } else if (!on_malloc_heap) {
    keep_open_call(hit);
  } else if (call->probe.role == kWrapAllocate) {
    thread->outer_new = *call;
  } else {
    thread->allocating = *call;
  }
}

// What has happened to the calls whose return address was at `sp`.
struct Return {
  struct Hit hit;
  __u64 sp;
  __u64 return_address;
  __u64 result;
  bool only_escaped;
};

// An escape counts as a dropped event until the return is seen after all.
static __always_inline bool completes(struct Call* call, const struct Return* ret) {
  if (call->sp != ret->sp || !returns_to(ret->return_address, call)) return false;
  if (call->escaped != ret->only_escaped) {
    __sync_fetch_and_add(&ret->hit.process->dropped, ret->only_escaped ? 1 : -1);
    call->escaped = ret->only_escaped;
  }
  if (ret->only_escaped) return false;
  ret->hit.thread->call = *call;
  call->sp = 0;
  return true;
}

static long finish_open_call(__u32 index, struct Return* ret) {
  const struct CallKey key = {ret->hit.thread->process, index + 1, ret->sp};
  struct Call* call = bpf_map_lookup_elem(&open_calls, &key);
  if (!call || !completes(call, ret)) return 0;
  bpf_map_delete_elem(&open_calls, &key);
  __sync_fetch_and_add(&ret->hit.process->open_calls, -1);
  finish_call(ret->hit.thread, ret->hit.process, ret->result);
  return 0;
}

// One return ends every call that reached it by tail calls, whichever heap they belong to.
static __always_inline void finish_calls(struct Return* ret) {
  struct Thread* thread = ret->hit.thread;
  if (thread->suspended.used) resume_returning(thread, ret->sp);
  if (completes(&thread->allocating, ret)) {
    if (finish_call(thread, ret->hit.process, ret->result) &&
        thread->call.stack == thread->outer_new.stack) {
      thread->outer_new.sp = 0;
    }
  } else if (completes(&thread->outer_new, ret)) {
    finish_call(thread, ret->hit.process, ret->result);
  }
  // Linux 6.12 removes the callback of a loop that never runs, and then fails on the reference to
  // it.
  if (heap_count > 1 && ret->hit.process->open_calls) {
    REPEAT(heap_count - 1, finish_open_call, ret);
  }
}

// For a return site or an unknown jump.
static __always_inline void leave_call(struct Hit hit, const struct Probe* probe) {
  struct Thread* thread = hit.thread;
#ifdef ABI_X86
  if (!meets_condition(thread->registers[kRegFlags], probe->condition)) return;
#endif
  const __u64 frame = probe->extra ? operand(thread, probe->extra) : thread->registers[kRegSp];
  struct Return ret = {hit, frame + probe->stack_moved,
                       .only_escaped = probe->role == kUnknownJump};
#ifdef ABI_X86
  ret.return_address = read_word(thread, ret.sp);
#else
  ret.return_address = thread->registers[kRegLink] & code_bits;
#endif
  thread->call.sp = ret.sp;
  ret.result = operand(thread, probe->address);
  thread->zeroed = probe->zeroed;
  finish_calls(&ret);
}

// An allocation has jumped to code without probes, as into a hook of glibc's. If thread->call asks
// for the same again, its return stands for that one's.
static __always_inline bool takes_over(struct Hit hit, struct Call* outer) {
  const struct Call* call = &hit.thread->call;
  if (!outer->escaped || call->probe.heap != kMallocHeapId ||
      call->probe.role != outer->probe.role || call->size != outer->size ||
      call->address != outer->address || call->out != outer->out ||
      !(call->inside_allocator || call->sp == outer->sp)) {
    return false;
  }
  __sync_fetch_and_add(&hit.process->dropped, -1);
  outer->escaped = false;
  outer->sp = call->sp;
  outer->return_address = call->return_address;
  return true;
}

// Tells whether thread->call allocates a block that the process's aims ask for.
__noinline int is_aimed_at(struct Thread* thread, struct Process* process) {
  if (!thread || !process || thread->call.probe.heap != kMallocHeapId) return false;
  const __u32 size = thread->call.size >> 32 ? ~0U : thread->call.size;
#pragma unroll
  for (__u32 i = 0; i < kMaxAims; ++i) {
    const struct SizeRange* aim = &process->aims[i];
    if (i < process->aim_count && size >= aim->least && size <= aim->most) return true;
  }
  return false;
}

SEC("uprobe")
int on_probe(__u64* context) {
  const __u64 cookie = bpf_get_attach_cookie(context);
  const __u32 index = cookie;
  const struct Probe* probe = bpf_map_lookup_elem(&probes, &index);
  struct Hit hit;
  if (!probe || !begin(context, cookie, probe->stepped, /*at_return=*/false, &hit)) return 0;
  struct Thread* thread = hit.thread;
  struct Call* call = &thread->call;
#pragma unroll
  for (int i = 0; i < kRegCount; ++i) thread->registers[i] = saved_register(context, i);
  call->probe = *probe;
  call->probe_index = index;
#ifndef ABI_MIPS  // There the hook is a bare jump, which cannot be probed safely.
  if (probe->role == kLoaderChange) {
    note_loader_change(thread, hit.process);
    return 0;
  }
#endif
  if (probe->role == kReturnSite || probe->role == kUnknownJump) {
    if (!hit.process->releases_only) leave_call(hit, probe);
    return 0;
  }
  read_call(thread);
  if (probe->role == kReenter) {
#ifdef ABI_X86
    if (!meets_condition(thread->registers[kRegFlags], probe->condition)) return 0;
#endif
    thread->reentering = call->sp;
    return 0;
  }
  if (probe->role == kRelease && thread->reentering == call->sp) {
    thread->reentering = 0;
    return 0;
  }
  if (probe->role == kChooseOwner) {
    thread->default_owner = call->address;
    return 0;
  }
  if (probe->role == kRelease && probe->tag) change_owner(thread, hit.process, 0);

  // Returns are no longer seen, so nothing is known of nesting. Any release takes its block out.
  if (hit.process->releases_only) {
    if (probe->role != kRelease && probe->role != kResize) return 0;
    if (find_block(look_for(thread, call->address), true)) {
      count_release(hit.process, &thread->found, false);
    }
    return 0;
  }
  if (probe->role == kAskSize) {
    give_up_spare(thread);
    return 0;
  }

  if (thread->suspended.used) resume_callers(thread, hit.process);
  if (thread->allocating.sp) {
    call->inside_allocator = is_within(thread, &thread->allocating, true);
    if (takes_over(hit, &thread->allocating)) return 0;
#ifdef ABI_MIPS
    // That kernel keeps each return that a siglongjmp has skipped, and with 64 of them sets no
    // more.
    if (!call->inside_allocator && thread->armed) lose_track(hit.process, kMallocHeapId);
#endif
    if (!call->inside_allocator) thread->allocating.sp = 0;
    if (call->inside_allocator && probe->heap == kMallocHeapId) return 0;
  }
  if (hit.process->aim_count && !is_aimed_at(thread, hit.process)) return 0;
  if (probe->role == kRelease || probe->role == kWrapRelease) {
    enter_release(context, hit);
  } else {
    enter_allocation(context, hit);
  }
  return 0;
}

SEC("uretprobe")
int on_return(__u64* context) {
  struct Return ret = {};
  if (!begin(context, bpf_get_attach_cookie(context), false, /*at_return=*/true, &ret.hit))
    return 0;
  if (ret.hit.process->releases_only) return 0;
  ret.sp = saved_register(context, kRegSp) - kPushedWords * ret.hit.thread->word_size;
  ret.return_address = saved_register(context, kRegPc);
  ret.result = to_word(ret.hit.thread, saved_register(context, kRegResult));
  finish_calls(&ret);
  return 0;
}

static __always_inline int forget_thread(__u64 key) {
  struct Thread* thread = bpf_map_lookup_elem(&threads, &key);
  if (!thread) return 0;
  forget_suspended(thread);
  bpf_map_delete_elem(&threads, &key);
  bpf_map_delete_elem(&stack_buffers, &key);
  return 0;
}

SEC("raw_tp/sched_process_exit")
int on_thread_exit(void* context) { return forget_thread(bpf_get_current_pid_tgid()); }

// A thread that execs takes over the main thread's id. The second argument is the one that it had.
SEC("raw_tp/sched_process_exec")
int on_thread_exec(__u64* arguments) {
  return forget_thread(bpf_get_current_pid_tgid() >> 32 << 32 | (__u32)arguments[1]);
}
