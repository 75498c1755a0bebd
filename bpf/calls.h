// What an allocation, a resize and a release do to the records, and which releases are wrong.
#pragma once

#include "bpf/guards.h"
#include "bpf/owners.h"
#include "bpf/string_blocks.h"
#include "bpf/watched_ends.h"

enum {
#if ABI_MIPS == 32
  kBlockAlignment = 8,
#else
  kBlockAlignment = 16,
#endif
  // How far below a released address its block is looked for. After a late attach every release of
  // an older block pays for the search.
  kNearSearchSteps = 32,
  kFarSearchSteps = LONG_OR_SHORT(65536, 256),
};

// Calls that may throw, yield, or go on in another thread. One that never returns stays here until
// another is made at its stack address. signals.h keeps calls here too, under heaps that none has.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __uint(max_entries, 1);
  __type(key, struct CallKey);
  __type(value, struct Call);
} open_calls SEC(".maps");

static __always_inline __u64 to_handle(const struct Probe* probe, __u64 value) {
  return probe->flags & kNarrow ? (__u32)value : value;
}

static __always_inline struct FreedBlock* look_for(struct Thread* thread, __u64 address) {
  thread->found.key = (struct BlockKey){thread->process, thread->call.probe.heap, address};
  return &thread->found;
}

static __always_inline void report_release(struct Thread* thread, struct Process* process,
                                           enum BadRelease what) {
  struct BadReleaseEvent event = {{kEventBadRelease, thread->process},
                                  what,
                                  thread->call.probe.family,
                                  thread->call.address,
                                  thread->call.stack,
                                  thread->call.size,
                                  thread->call.extra,
                                  thread->found};
  if (!send(&event, sizeof event)) count_drop(process);
}

static long search_below(__u32 step, struct Thread** thread) {
  const __u64 start = ((*thread)->call.address - 1) & -kBlockAlignment;
  return find_block(look_for(*thread, start - (__u64)step * kBlockAlignment), false) ? 1 : 0;
}

// call.address is not a live block.
__noinline int judge_release(struct Thread* thread, struct Process* process) {
  if (!thread || !process) return 0;
  const struct Call* call = &thread->call;
  struct FreedBlock* found = look_for(thread, call->address);
  const struct FreedBlock* freed = find_freed(&found->key);
  if (freed) {
    *found = *freed;
    report_release(thread, process, kReleasedTwice);
    return 0;
  }

  bool certain = process->complete_heaps >> call->probe.heap % kMaxHeaps & 1;
  found->block.stack = found->free_stack = 0;
  if (call->probe.heap == kMallocHeapId) {
    if (call->address & (thread->word_size - 1)) certain = true;
    struct Thread* context = thread;
    REPEAT(certain ? kFarSearchSteps : kNearSearchSteps, search_below, &context);
    if (found->block.stack && call->address - found->key.address < found->block.size) {
      report_release(thread, process, kReleasedInterior);
      return 0;
    }
    found->block.stack = 0;
  }
  if (certain) report_release(thread, process, kReleasedUnknown);
  return 0;
}

// A resource's resize function may throw, or call its close function. So the old handle stays live
// until it returns.
static __always_inline bool retires_late(const struct Probe* probe) {
  return probe->role == kResize && probe->heap != kMallocHeapId && !(probe->flags & kMark);
}

// As Block.alignment has it.
static __always_inline __u32 alignment_of(const struct Call* call) {
  if (!(call->probe.traits & kKnowsAlignment) || call->extra >> 30) return kUnknownAlignment;
  const __u64 power = call->extra;
  if (!power) return kDefaultAlignment;
    // Each mask has the places whose number has one bit set. Adding to it carries if one is in use.
#define HAS_BIT_IN(mask) (((power & (mask)) + 0xffffffff) >> 32)
  return kByteAligned + (HAS_BIT_IN(0xaaaaaaaa) | HAS_BIT_IN(0xcccccccc) << 1 |
                         HAS_BIT_IN(0xf0f0f0f0) << 2 | HAS_BIT_IN(0xff00ff00) << 3 |
                         HAS_BIT_IN(0xffff0000) << 4);
#undef HAS_BIT_IN
}

// thread->call is releasing the block in thread->found.
__noinline int check_pairing(struct Thread* thread, struct Process* process) {
  if (!thread || !process || !process->judge_pairing) return 0;
  const struct Call* call = &thread->call;
  const struct Block* block = &thread->found.block;
  const __u32 alignment = alignment_of(call);
  enum BadRelease what = kReleasedMismatched;
  if (block->family & call->probe.family) {
    if (alignment == kUnknownAlignment || block->alignment == kUnknownAlignment) return 0;
    what = alignment != block->alignment ? kReleasedWithWrongAlignment : kReleasedWithWrongSize;
    if (alignment == block->alignment && (!call->probe.size || call->size == block->size)) return 0;
  }
  report_release(thread, process, what);
  return 0;
}

// Takes call.address out of the live blocks, into thread->found. This happens at entry, because
// another thread may be given the address before the call returns, and glibc may abort.
__noinline int retire_block(struct Thread* thread, struct Process* process, bool may_be_unknown) {
  if (!thread || !process || !thread->armed || process->aim_count) return false;
  const struct Call* call = &thread->call;
  if (checks_overflows && call->probe.heap == kMallocHeapId) check_guard(thread, process);
  struct FreedBlock* found = look_for(thread, call->address);
  if (!find_block(found, !retires_late(&call->probe))) {
    if (!may_be_unknown && !(call->probe.traits & kMayBeUnpaired)) judge_release(thread, process);
    return false;
  }
  found->free_stack = 0;
  check_pairing(thread, process);
  found->free_stack = call->stack;
  return true;
}

static __always_inline void record_block(struct Thread* thread, struct Process* process,
                                         __u64 address, __u64 size) {
  const struct Call* call = &thread->call;
  // A block that is resized in place stays with its owner.
  const __u32 owner =
      call->old.stack && address == call->address ? call->old.owner : owner_of_new_block(thread);
  struct FreedBlock* record = look_for(thread, address);
  const bool is_taken = find_block(record, true);
  if (is_taken && address == thread->contested && !thread->first_claim.stack) {
    // Outside the handler this means that it has jumped away, and the first call never returned.
    if (call->outside_handlers) {
      count_release(process, record, true);
    } else {
      thread->first_claim = record->block;
    }
  } else if (is_taken && !process->aim_count) {
    // Either a function that this one called made the same handle, or a release went unseen.
    const bool nested = call->entered_ns && record->block.born_ns >= call->entered_ns;
    count_release(process, record, nested);
    if (!nested && call->probe.heap == kMallocHeapId && !record->block.owner) count_drop(process);
  }

  record->block = (struct Block){size,        call->stack,        bpf_ktime_get_ns(),
                                 thread->tid, call->probe.family, alignment_of(call),
                                 owner};
  const bool counted = is_counted(record);
  struct Site* site = counted ? site_of(record, true) : NULL;
  if ((counted && !site) || !store_block(record)) {
    drop_block(process, record);
    return;
  }
  if (site) count_allocation(process, site, record);
  if (call->probe.heap == kMallocHeapId) thread->just_recorded = address;
  if (!checks_overflows || !guard_block(thread)) return;
#ifdef ABI_X86
  if (watches_site) offer_block(thread);
#endif
}

// The block in thread->found has been released. If a handler had only borrowed it from the call
// that it interrupted, it is that call's again.
__noinline int finish_release(struct Thread* thread, struct Process* process) {
  if (!thread || !process) return 0;
  struct FreedBlock* record = &thread->found;
  count_release(process, record, false);
  if (record->key.address != thread->contested || record->key.heap != kMallocHeapId) {
    return remember_freed(record);
  }
  if (!thread->first_claim.stack) {
    thread->contested = 0;
    return remember_freed(record);
  }
  record->block = thread->first_claim;
  thread->first_claim.stack = 0;
  if (!store_block(record)) drop_block(process, record);
  return 0;
}

static __always_inline void report_call(struct Thread* thread, struct Process* process,
                                        __u64 result) {
  const struct Call* call = &thread->call;
  struct CallEvent event = {
      .header = {kEventCall, thread->process},
      .tag = call->probe.tag,
      .inside_allocator = call->inside_allocator,
      .pid = thread->pid,
      .thread = thread->tid,
      .stack = call->stack,
      .entered_ns = call->entered_ns,
      .returned_ns = bpf_ktime_get_ns(),
      .arguments = {call->address, call->size, call->count, call->extra},
      .result = result,
  };
  if (call->out) bpf_probe_read_user(&event.out, sizeof event.out, (const void*)call->out);
  if (!send(&event, sizeof event)) count_drop(process);
}

// thread->call has returned `result`. True if it gave a block.
__noinline int finish_call(struct Thread* thread, struct Process* process, __u64 result) {
  if (!thread || !process || !thread->armed) return false;
  const struct Call* call = &thread->call;
  const struct Probe* probe = &call->probe;
  if (probe->role == kReport) {
    report_call(thread, process, result);
    return false;
  }

  if (probe->tag == kNameOwner) {
    change_owner(thread, process, result);
    return false;
  }

  __u64 address = to_handle(probe, result);
  __u64 size = call->size;
  bool failed = address == probe->failure;
  if (probe->flags & kResultIsSize) {
    failed = result < size;
    address = call->address;
    size = result;
  } else if (probe->out && !(probe->flags & kMark)) {
    const __u64 out = read_word(thread, call->out);
    address = to_handle(probe, out);
    if (probe->flags & kZeroIsSuccess) {
      failed = (__u32)result != 0;
    } else if (probe->flags & kResultCanFail) {
      failed = (__u32)result == (__u32)probe->failure;
    } else {
      failed = (__u32)result != 0 && out == call->old_out;
    }
    if (!address && !(probe->flags & kResultCanFail && probe->flags & kNarrow)) failed = true;
  }

  if (probe->traits & kMakesString && call->address) failed = true;
  if (probe->traits & (kCopiesString | kMakesString) && !failed) {
    measure_string(thread, probe->traits & kCopiesString ? call->address : address);
    size = call->size;
  }

  struct FreedBlock* old = look_for(thread, call->address);
  bool holds_old = call->old.stack != 0;
  if (holds_old && retires_late(probe)) {
    holds_old = !failed && find_block(old, false) && old->block.born_ns == call->old.born_ns &&
                find_block(old, true);
  }
  if (holds_old) {
    old->block = call->old;
    old->free_stack = call->stack;
    const bool freed_by_zero = size == 0 && probe->heap == kMallocHeapId;
    if (failed && !freed_by_zero && !(probe->flags & kFreesOnFailure)) {
      if (!store_block(old)) drop_block(process, old);
    } else if (address == call->address) {
      count_release(process, old, false);
    } else {
      finish_release(thread, process);
    }
  }
  if (!failed) record_block(thread, process, address, size);
  return !failed;
}
