// An allocator of the program's own, under names that only --symbols-prefix reveals.
#include <stdlib.h>

#include "allocators/fates.h"

static _Alignas(16) char arena[4096];
static size_t used;

SITE void* app_malloc(size_t size) {
  used += (size + 15) / 16 * 16;
  return arena + sizeof arena - used;
}

SITE void app_free(void* block) { *(volatile char*)block = 0; }

SITE void* private_48(void) { return made(app_malloc(48)); }
SITE void* malloc_49(void) { return made(malloc(49)); }

int main(void) {
  exercise(private_48, app_free);
  exercise(malloc_49, free);
  scrub_stack();
  return 0;
}
