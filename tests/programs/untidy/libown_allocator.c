// An allocator with glibc's names. Each value of PADDING gives a build whose probes differ.
#include <stddef.h>

#ifndef PADDING
#define PADDING 1
#endif
#define TEXT(value) #value
#define SKIP(bytes) ".skip " TEXT(bytes) ", 0x90"

static _Alignas(16) char arena[1 << 20];
static size_t used;

// It never uses memory twice, so all that it hands out is zero.
static void* take(size_t size) {
  size = (size + 31) & -16;
  return used + size > sizeof arena ? NULL : arena + (used += size) - size + 16;
}

void* malloc(size_t size) { return take(size); }
void* calloc(size_t count, size_t size) { return take(count * size); }
void free(void* block) { __asm__ volatile(SKIP(PADDING)); }
void* __libc_malloc(size_t size) __attribute__((alias("malloc")));
int malloc_info(int options, void* stream) { return -1; }
