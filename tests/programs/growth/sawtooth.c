// A batch that is flushed every nine steps.
#include "growth/steps.h"

static void step(int number) {
  static void* batch[9 * 64];
  static int count;
  while (number % 9 == 0 && count > 0) free(batch[--count]);
  for (int i = 0; i < 64; ++i) batch[count++] = filled(4 * kKiB);
}
