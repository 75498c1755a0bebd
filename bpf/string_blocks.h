// The size of a block from a function such as strdup, which an allocator serves by itself.
#pragma once

#include "bpf/thread.h"

// A longer string is taken to end here. It holds no pointer that a scan would miss.
enum { kMostCharacters = LONG_OR_SHORT(1 << 20, 64) };

struct StringCursor {
  struct Thread* thread;
  __u64 next, end;
};

static long pass_character(__u32 index, struct StringCursor* cursor) {
  const __u64 char_size = cursor->thread->call.probe.char_size;
  if (cursor->next == cursor->end) return 1;
  if (read_stack(cursor->thread, cursor->next) << (64 - 8 * char_size) == 0) return 1;
  cursor->next += char_size;
  return 0;
}

// Sets the size of thread->call, which has returned. By now the string's pages are in memory.
__noinline int measure_string(struct Thread* thread, __u64 start) {
  if (!thread) return 0;
  struct Call* call = &thread->call;
  struct StringCursor cursor = {thread, start, call->probe.size ? start + call->size : 0};
  REPEAT(kMostCharacters, pass_character, &cursor);
  call->size = cursor.next - start + call->probe.char_size;
  return 0;
}
