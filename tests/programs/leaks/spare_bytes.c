// The only pointer to a block lies in another's usable bytes, past the size that was asked for.
#include <malloc.h>

#include "leaks/case.h"

void** g_holder;

static void run(void) {
  g_holder = malloc(291);
  g_holder[malloc_usable_size(g_holder) / sizeof(void*) - 1] = calloc(1, 292);
}
