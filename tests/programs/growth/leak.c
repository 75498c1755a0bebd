#include "growth/steps.h"

static __attribute__((noinline)) void lose_records(void) {
  for (int i = 0; i < 64; ++i) filled(4 * kKiB);
}

static void step(int number) { lose_records(); }
