// Allocates between two steps, and prints what a tracer must not change.
#include <malloc.h>
#include <stdio.h>

#include "core/probed.h"

FRAME void work(void) {
  for (int i = 1; i <= 300; ++i) {
    keep(realloc(calloc(i, 3), 7 * i));
    free(malloc(i));
  }
}

int main(void) {
  free(malloc(1));
  step();
  work();
  const struct mallinfo2 heap = mallinfo2();
  char text[200];
  snprintf(text, sizeof text, "%zu %zu %zu %zu %zu %zu %zu %zu\n", heap.arena, heap.ordblks,
           heap.smblks, heap.hblks, heap.fsmblks, heap.uordblks, heap.fordblks, heap.keepcost);
  say(text);
  step();
  return is_probed();
}
