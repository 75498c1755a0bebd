// An allocator's own functions, where a macro says which allocator that is.
#include <stdlib.h>

#include "allocators/fates.h"

#if defined(JEMALLOC)
#define JOIN(prefix, name) prefix##name
#define PREFIXED(prefix, name) JOIN(prefix, name)
#define JE(name) PREFIXED(JEMALLOC, name)
void* JE(malloc)(size_t size);
void* JE(mallocx)(size_t size, int flags);
void* JE(rallocx)(void* block, size_t size, int flags);
void JE(dallocx)(void* block, int flags);
void JE(sdallocx)(void* block, size_t size, int flags);
#define ALLOCATE(size) JE(mallocx)(size, 0)
#define RESIZE(size) JE(rallocx)(seed_24(), size, 0)
#define RELEASE(block) JE(dallocx)(block, 0)
#define RELEASE_SIZED(block, size) JE(sdallocx)(block, size, 0)
#elif defined(TCMALLOC)
void* tc_malloc_skip_new_handler(size_t size);
void* tc_realloc(void* block, size_t size);
void tc_free(void* block);
void tc_free_sized(void* block, size_t size);
#define ALLOCATE(size) tc_malloc_skip_new_handler(size)
#define RESIZE(size) tc_realloc(NULL, size)
#define RELEASE(block) tc_free(block)
#define RELEASE_SIZED(block, size) tc_free_sized(block, size)
#elif defined(MIMALLOC)
void* mi_zalloc_aligned(size_t size, size_t alignment);
void* mi_recalloc(void* block, size_t count, size_t size);
void mi_free(void* block);
void mi_free_size(void* block, size_t size);
#define ALLOCATE(size) mi_zalloc_aligned(size, 128)
#define RESIZE(size) mi_recalloc(NULL, 1, size)
#define RELEASE(block) mi_free(block)
#define RELEASE_SIZED(block, size) mi_free_size(block, size)
#else
#define ALLOCATE(size) malloc(size)
#define RESIZE(size) realloc(NULL, size)
#define RELEASE(block) free(block)
#define RELEASE_SIZED(block, size) free(block)
#endif

#ifdef JEMALLOC
SITE void* seed_24(void) { return filled(JE(malloc)(24), 24); }
#endif
SITE void* allocated_301(void) { return filled(ALLOCATE(301), 301); }
SITE void* resized_302(void) { return filled(RESIZE(302), 302); }
SITE void* malloc_303(void) { return filled(malloc(303), 303); }
SITE void release(void* block) { RELEASE(block); }
SITE void release_sized(void* block) { RELEASE_SIZED(block, 302); }

int main(void) {
  exercise(allocated_301, release);
  exercise(resized_302, release_sized);
  exercise(malloc_303, free);
  scrub_stack();
  return 0;
}
