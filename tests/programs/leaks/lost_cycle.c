// A ring of five blocks that nothing else points to.
#include "leaks/case.h"

static void run(void) {
  enum { kLength = 5 };
  void** ring[kLength];
  for (volatile int i = 0; i < kLength; ++i) ring[i] = calloc(1, 241);
  for (int i = 0; i < kLength; ++i) *ring[i] = ring[(i + 1) % kLength];
  keep(ring);
}
