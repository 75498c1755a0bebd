// The C library's ways to allocate. A function's name ends in the size that it asks for.
#pragma once

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "allocators/fates.h"

SITE void* malloc_101(void) { return filled(malloc(101), 101); }
SITE void* malloc_300000(void) { return filled(malloc(300000), 300000); }
SITE void* calloc_102(void) { return made(calloc(6, 17)); }
SITE void* realloc_103(void) { return filled(realloc(NULL, 103), 103); }
SITE void* reallocarray_104(void) { return filled(reallocarray(NULL, 8, 13), 104); }
SITE void* memalign_105(void) { return filled(memalign(128, 105), 105); }
SITE void* valloc_106(void) { return filled(valloc(106), 106); }
SITE void* aligned_alloc_192(void) { return filled(aligned_alloc(64, 192), 192); }
SITE void* strdup_12(void) { return made(strdup("eleven long")); }

SITE void* posix_memalign_107(void) {
  void* block = NULL;
  return posix_memalign(&block, 256, 107) == 0 ? filled(block, 107) : NULL;
}

SITE void* seed_24(void) { return filled(malloc(24), 24); }
SITE void* regrown_5000(void) { return filled(realloc(seed_24(), 5000), 5000); }

SITE void* leaf_56(void) { return made(calloc(1, 56)); }
SITE void* parent_72(void) {
  void** parent = (void**)calloc(1, 72);
  parent[3] = leaf_56();
  return parent;
}

SITE void free_parent(void* parent) {
  free(((void**)parent)[3]);
  free(parent);
}

static SITE void exercise_c_sites(void) {
  void* (*const makers[])(void) = {
      malloc_101, malloc_300000,     calloc_102, realloc_103,        reallocarray_104, memalign_105,
      valloc_106, aligned_alloc_192, strdup_12,  posix_memalign_107, regrown_5000};
  for (size_t i = 0; i < sizeof makers / sizeof *makers; ++i) exercise(makers[i], free);
  exercise(parent_72, free_parent);
}
