// Tells whether one call is made from within another: by stack pointer and return address, never by
// a depth counter, because longjmp and exceptions skip returns.
#pragma once

#include "bpf/thread.h"

static __always_inline bool returns_to(__u64 word, const struct Call* call) {
  return is_return_of(word, call->return_address, /*or_trampoline=*/true);
}

// Is thread->call made from within `outer`? A tail call has the same stack pointer.
static __always_inline bool is_within(struct Thread* thread, const struct Call* outer,
                                      bool or_trampoline) {
  const struct Call* call = &thread->call;
  if (outer->sp < call->sp) return false;
  if (outer->sp == call->sp) {
    // The same function again is a new call, unless it has found a trampoline in place.
    const bool is_repeated = outer->probe_index == call->probe_index &&
                             (!or_trampoline || call->return_address == outer->return_address);
    return !is_repeated && returns_to(call->return_address, outer);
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

// Is thread->call made by another close function of its resource, with that one's handle?
__noinline int is_passed_on(struct Thread* thread) {
  if (!thread) return false;
  const struct Call* call = &thread->call;
  struct Closing* outer = thread->closing[call->probe.heap % kClosingSlots];
#pragma unroll
  for (int depth = 0; depth < 2; ++depth) {
    if (!is_closing(thread, outer)) break;
    if (outer->handle == call->address && outer->probe_index != call->probe_index) return true;
    if (depth == 0 && outer->sp != call->sp) ++outer;
  }
  *outer = (struct Closing){call->sp, call->return_address, call->address, call->probe_index,
                            call->probe.heap};
  return false;
}
