// Only a block that the program has made inaccessible points to another.
#include <sys/mman.h>

#include "leaks/case.h"

void* g_vault;

static void run(void) {
  if (posix_memalign(&g_vault, 4096, 8192) != 0) abort();
  memset(g_vault, 0, 8192);
  ((void**)g_vault)[600] = calloc(1, 171);
  if (mprotect(g_vault, 8192, PROT_NONE) != 0) abort();
}
