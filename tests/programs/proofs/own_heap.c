// own_heap WHERE [step]: leaks 50 MiB from an allocator of its own, or holds as much from malloc.
#include <sys/mman.h>

#include "target.h"

enum { kChunk = 1 << 20, kChunks = 50 };

static char g_arena[kChunks * kChunk];

static void* map_chunk(int sharing) {
  return mmap(NULL, kChunk, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char** argv) {
  if (argc > 2) step();
  for (long i = 0; i < kChunks; ++i) {
    void* chunk = MODE("mmap")     ? map_chunk(MAP_PRIVATE)
                  : MODE("shared") ? map_chunk(MAP_SHARED)
                  : MODE("sbrk")   ? sbrk(kChunk)
                  : MODE("global") ? &g_arena[i * kChunk]
                                   : malloc(kChunk);
    memset(chunk, 1, kChunk);
    if (MODE("malloc")) keep(chunk);
  }
  if (argc > 2) {
    keep(malloc(10));
    step();
  }
  return 0;
}
