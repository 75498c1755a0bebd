// Only the program's own mappings point to each block.
#include <sys/mman.h>

#include "leaks/case.h"

static void** map(size_t size, int flags, int file) {
  void** region = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);
  if (region == MAP_FAILED) abort();
  return region;
}

static void run(void) {
  enum { kSparse = 256 << 20, kPage = 4096 };
  map(kSparse, MAP_PRIVATE | MAP_ANONYMOUS, -1)[kSparse / 2 / sizeof(void*)] = calloc(1, 141);

  // The page leaves the page table, as if swapped out, but keeps its contents.
  void** shared = map(kSparse, MAP_SHARED | MAP_ANONYMOUS, -1);
  shared[kSparse / 2 / sizeof(void*)] = calloc(1, 142);
  madvise(shared, kSparse, MADV_DONTNEED);

  void** sealed = map(kPage, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  sealed[0] = calloc(1, 143);
  mprotect(sealed, kPage, PROT_READ);

  void** gone = map(kPage, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  gone[0] = calloc(1, 144);
  munmap(gone, kPage);
}
