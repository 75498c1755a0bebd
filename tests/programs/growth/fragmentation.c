// Each buffer is shrunk to a label once it has been used. The hole that this leaves is a little too
// small for the next buffer, so the heap grows while it holds next to nothing.
#include "growth/steps.h"

void* labels[64 * 32];

static __attribute__((noinline)) void keep_label(void** label, void* buffer) {
  *label = realloc(buffer, 24);
}

static void step(int number) {
  void* buffers[32];
  for (int i = 0; i < 32; ++i) buffers[i] = filled(16 * kKiB);
  for (int i = 0; i < 32; ++i) keep_label(&labels[number % 64 * 32 + i], buffers[i]);
}
