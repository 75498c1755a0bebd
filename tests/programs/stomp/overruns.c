// usage: overruns MODE
//   fill-N   overruns blocks of 1 to 256 bytes by 1 to 16 bytes of value N, and never frees them
//   freed    overruns each size by as much as its spare bytes hold, and frees it
//   realloc  overruns one block, and resizes it
//   waits    overruns one block between two steps
//   usable   fills all that malloc_usable_size allows
#include <malloc.h>
#include <stdio.h>

#include "target.h"

enum { kLargest = 256, kFurthest = 16 };

static size_t spare_behind(size_t size) {
  return (size <= 24 ? 24 : (size + 7) / 16 * 16 + 8) - size;
}

FRAME static char* with_spare(size_t size) {
  char* block = malloc(size);  // @spare
  keep(block);
  return block;
}

FRAME static char* without_spare(size_t size) {
  char* block = malloc(size);
  keep(block);
  return block;
}

// The depth of a block's stack tells how far it was overrun.
FRAME static char* at_depth(size_t depth, size_t size) {
  char* block = depth > 0            ? at_depth(depth - 1, size)
                : spare_behind(size) ? with_spare(size)
                                     : without_spare(size);
  __asm__ volatile("" : : : "memory");
  return block;
}

// All blocks are made first, because glibc's heap does not survive these writes.
static void fill(int value) {
  static char* blocks[kLargest + 1][kFurthest + 1];
  static void* volatile fences[kLargest + 1][kFurthest + 1];
  for (size_t size = 1; size <= kLargest; ++size) {
    for (size_t by = 1; by <= kFurthest; ++by) {
      blocks[size][by] = at_depth(by, size);
      fences[size][by] = malloc(40);
    }
  }
  for (size_t size = 1; size <= kLargest; ++size) {
    for (size_t by = 1; by <= kFurthest; ++by) memset(blocks[size][by], value, size + by);
  }
  _exit(fences[1][1] == NULL);
}

static void overrun_and_free(void) {
  for (size_t size = 1; size <= kLargest; ++size) {
    for (size_t by = 1; by <= spare_behind(size) && by <= kFurthest; ++by) {
      char* block = at_depth(by, size);
      block[size + by - 1] ^= 0x20;
      free(block);  // @freed
    }
  }
}

static void fill_usable(void) {
  for (size_t size = 1; size < 1 << 20; size += size / 8 + 1) {
    char* block = malloc(size);
    memset(block, 'x', malloc_usable_size(block));
    block = realloc(block, size + 3);
    memset(block, 'y', malloc_usable_size(block));
    if (size % 2) {
      free(block);
    } else {
      keep(block);
    }
  }
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  if (strncmp(argv[1], "fill-", 5) == 0) fill(atoi(argv[1] + 5));
  if (strcmp(argv[1], "freed") == 0) overrun_and_free();
  if (strcmp(argv[1], "usable") == 0) fill_usable();
  if (strcmp(argv[1], "realloc") == 0) {
    char* block = with_spare(10);
    memset(block, 'x', 13);
    keep(realloc(block, 1000));  // @resized
  }
  if (strcmp(argv[1], "waits") == 0) {
    step();
    memset(with_spare(10), 'x', 12);
    step();
  }
  return 0;
}
