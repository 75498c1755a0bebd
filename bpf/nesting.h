// Tells whether one call is made from within another: by stack pointer and return address, never by
// a depth counter, because longjmp and exceptions skip returns.
#pragma once

#include "bpf/thread.h"

// A call that is less than this above another is on the same stack.
enum { kSameStackBytes = 256 };

static __always_inline bool returns_to(__u64 word, const struct Call* call) {
  return is_return_of(word, call->return_address, /*or_trampoline=*/true);
}

// Is thread->call made from within `outer`? A tail call has the same stack pointer.
static __always_inline bool is_within(struct Thread* thread, const struct Call* outer,
                                      bool or_trampoline) {
  const struct Call* call = &thread->call;
  if (outer->sp < call->sp) return false;
  if (outer->sp == call->sp) {
    return outer->probe_index != call->probe_index && returns_to(call->return_address, outer);
  }
  // In a whole frame, too many words look like a trampoline to allow one where none can be.
  return is_running(thread, outer->sp, outer->return_address, kPushedWords || or_trampoline);
}

// operator new asks for at least one byte, and for a multiple of the alignment.
static __always_inline bool serves_new(struct Thread* thread) {
  const struct Call* outer = &thread->outer_new;
  if (!outer->sp) return false;
  const __u64 slack = outer->probe.flags & kRoundsSize ? outer->extra : outer->size == 0;
  return thread->call.size - outer->size <= slack && is_within(thread, outer, false);
}

static __always_inline bool is_closing(struct Thread* thread, const struct Closing* outer) {
  return outer->heap == thread->call.probe.heap && outer->sp >= thread->call.sp &&
         is_running(thread, outer->sp, outer->return_address, /*or_trampoline=*/false);
}

static __always_inline bool passes_on(const struct Closing* outer, const struct Call* call) {
  return outer->handle == call->address && outer->probe_index != call->probe_index;
}

// A handler may have interrupted it from an alternate stack that lies above its own.
static __always_inline bool may_be_interrupted(const struct Thread* thread,
                                               const struct Closing* outer) {
  return outer->signals != thread->signals && outer->heap == thread->call.probe.heap &&
         outer->sp + kSameStackBytes <= thread->call.sp &&
         (!kPushedWords || read_word(thread, outer->sp) == outer->return_address);
}

// Is thread->call made by another close function of its resource, with that one's handle?
__noinline int is_passed_on(struct Thread* thread) {
  if (!thread) return false;
  const struct Call* call = &thread->call;
  struct Closing* outer = thread->closing[call->probe.heap % kClosingSlots];
  const bool is_nested = is_closing(thread, outer);
  if (is_nested && passes_on(outer, call)) return true;
  if (is_nested ? outer->sp != call->sp : may_be_interrupted(thread, outer)) {
    ++outer;
    if (is_closing(thread, outer) && passes_on(outer, call)) return true;
  }
  *outer = (struct Closing){call->sp,          call->return_address, call->address,
                            call->probe_index, call->probe.heap,     thread->signals};
  return false;
}
