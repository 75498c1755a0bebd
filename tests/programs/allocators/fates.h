// Gives the blocks of one allocating function a known fate, whichever allocator serves it.
#pragma once

#include <stddef.h>

#define SITE __attribute__((noipa))

enum { kFreed = 4, kKept = 2, kLost = 3 };

static void* volatile kept[128];
static int kept_count;

// `make` must not end in a tail call, or it would be missing from the stack.
static inline void* made(void* block) {
  __asm__ volatile("" : "+r"(block));
  return block;
}

// An allocator leaves its own links in a new block. Unless they are overwritten, as a real
// program's data does, they count as pointers.
static inline void* filled(void* block, size_t size) {
  for (size_t i = 0; i < size; ++i) ((volatile char*)block)[i] = 0;
  return made(block);
}

// One call of `make` serves all fates, so that its blocks share a site.
__attribute__((unused)) static SITE void exercise(void* (*make)(void), void (*release)(void*)) {
  volatile int rounds = kFreed + kKept + kLost;
  for (int i = 0; i < rounds; ++i) {
    void* block = make();
    if (i < kFreed) {
      release(block);
    } else if (i < kFreed + kKept) {
      kept[kept_count++] = block;
    }
  }
}

// Overwrites what the calls have left on the stack, where exit's frames will lie.
__attribute__((unused)) static SITE void scrub_stack(void) {
  volatile char area[32768];
  for (size_t i = 0; i < sizeof area; ++i) area[i] = 0;
}
