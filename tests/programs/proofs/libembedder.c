// It loses blocks of malloc's. Tests link an allocator into it, which it uses rightly.
#include "target.h"

void* mi_malloc(size_t size);
void mi_free(void* block);

FRAME static void lose_in_library(void) {
  for (int i = 0; i < 100; ++i) drop(memset(malloc(500), 1, 500));
}

__attribute__((constructor)) static void work(void) {
  for (int i = 0; i < 100; ++i) mi_free(mi_malloc(500));
  lose_in_library();
}
