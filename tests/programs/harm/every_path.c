// Calls the allocator at random, with and without threads, so that its functions leave by all of
// their ways. It prints how many blocks and bytes it was given.
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

#include "target.h"

enum { kSlots = 200, kCalls = 3000 };

static volatile size_t too_much = SIZE_MAX;

struct Worker {
  uint64_t random;
  long blocks, bytes;
};

static unsigned draw(struct Worker* worker, unsigned limit) {
  worker->random = worker->random * 6364136223846793005U + 1442695040888963407U;
  return (unsigned)(worker->random >> 33) % limit;
}

FRAME void* exercise(void* argument) {
  struct Worker* worker = argument;
  void* slots[kSlots] = {0};
  for (int call = 0; call < kCalls; ++call) {
    void** slot = &slots[draw(worker, kSlots)];
    const size_t size = 1 + draw(worker, 4 << draw(worker, 18));
    const size_t alignment = 8 << draw(worker, 6);
    const unsigned function = draw(worker, 8);
    if (function > 1) {
      free(*slot);
      *slot = NULL;
    }
    if (function <= 1) *slot = realloc(*slot, size);
    if (function == 2 || function == 3) *slot = malloc(size);
    if (function == 4) *slot = calloc(1, size);
    if (function == 5) *slot = memalign(alignment, size);
    if (function == 6 && posix_memalign(slot, alignment, size) != 0) abort();
    if (function == 7) *slot = malloc(too_much - size);  // It is refused.
    if (*slot == NULL) continue;
    memset(*slot, 7, size < 64 ? size : 64);
    ++worker->blocks;
    worker->bytes += (long)size;
  }
  for (int slot = 0; slot < kSlots; ++slot) free(slots[slot]);
  return NULL;
}

int main(void) {
  struct Worker workers[] = {{1}, {2}};
  exercise(&workers[0]);
  pthread_t thread;
  pthread_create(&thread, NULL, exercise, &workers[1]);
  exercise(&workers[0]);
  pthread_join(thread, NULL);
  printf("%ld %ld\n", workers[0].blocks + workers[1].blocks, workers[0].bytes + workers[1].bytes);
  return 0;
}
