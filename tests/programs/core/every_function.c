// Calls each of glibc's allocation functions from a function of its own, with a size of its own.
#include <malloc.h>
#include <stdint.h>

#include "target.h"

static volatile size_t too_much = SIZE_MAX / 2 + 1;
static void* volatile nothing;

FRAME void by_malloc(void) { keep(malloc(11)); }  // @malloc
FRAME void by_calloc(void) { keep(calloc(3, 4)); }
FRAME void by_realloc_of_null(void) { keep(realloc(nothing, 13)); }
FRAME void by_realloc(void* block) { keep(realloc(block, 1400)); }
FRAME void by_reallocarray(void* block) { keep(reallocarray(block, 300, 5)); }
FRAME void by_aligned_alloc(void) { keep(aligned_alloc(64, 192)); }
FRAME void by_memalign(void) { keep(memalign(128, 18)); }
FRAME void by_valloc(void) { keep(valloc(19)); }
FRAME void by_pvalloc(void) { keep(pvalloc(20)); }
FRAME void by_malloc_of_nothing(void) { keep(malloc(0)); }

FRAME void by_posix_memalign(void) {
  void* block;
  if (posix_memalign(&block, 256, 21) == 0) keep(block);
}

FRAME void* short_lived(size_t size) {
  void* volatile block = malloc(size);
  return block;
}

FRAME void by_many(void) {
  for (int i = 0; i < 50; ++i) keep(malloc(2));
}

FRAME void failing(void) {
  void* block = &block;
  free(nothing);
  if (malloc(too_much) || calloc(too_much, 4) || !posix_memalign(&block, 3, 8)) abort();
}

int main(void) {
  by_malloc();
  by_calloc();
  by_realloc_of_null();
  by_realloc(short_lived(1));
  by_reallocarray(short_lived(2));
  by_aligned_alloc();
  by_memalign();
  by_valloc();
  by_pvalloc();
  by_malloc_of_nothing();
  by_posix_memalign();
  by_many();
  failing();
  free(short_lived(100000));
  return realloc(short_lived(4), 0) != NULL;
}
