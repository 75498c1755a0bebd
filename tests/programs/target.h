// Small helpers for programs that the tests trace. None of them allocates.
#pragma once

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A function that keeps its own frame and name.
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

// Keeps a block reachable. A call that ends with this is no tail call.
static inline void keep(void* block) {
  static void* volatile kept[4096];
  static unsigned count;
  kept[__atomic_fetch_add(&count, 1, __ATOMIC_RELAXED) % 4096] = block;
  (void)kept[0];
}

static inline void say(const char* text) {
  if (write(STDOUT_FILENO, text, strlen(text)) < 0) _exit(90);
}

// Drops the only pointer to a block, in a way that no compiler can see through.
static inline void drop(void* block) { __asm__ volatile("" : : "r"(block) : "memory"); }

// Whether the first argument is that word.
#define MODE(word) (argc > 1 && strcmp(argv[1], word) == 0)

// Says "step", and waits for one byte of input or for its end.
static inline void step(void) {
  char byte;
  say("step\n");
  if (read(STDIN_FILENO, &byte, 1) < 0) _exit(91);
}
