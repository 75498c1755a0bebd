// A cache that evicts once it is full, which it is after twelve steps.
#include "growth/steps.h"

static void step(int number) {
  static void* slots[12 * 64];
  for (int i = 0; i < 64; ++i) {
    void** slot = &slots[number % 12 * 64 + i];
    free(*slot);
    *slot = filled(4 * kKiB);
  }
}
