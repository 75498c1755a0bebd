// Keeps the compiler from removing the functions and frames that a test looks for.
#pragma once

#define API __attribute__((noipa))

// Not a tail call.
#define KEEP(call)            \
  do {                        \
    (void)(call);             \
    __asm__ __volatile__(""); \
  } while (0)
