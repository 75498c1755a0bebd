// usage: bursts KEEP_EVERY
// Eight threads each allocate 6 MiB in small blocks, and free all but every so many.
#include <pthread.h>

#include "target.h"

enum { kThreads = 8, kBlocks = 30000 };

static void* g_blocks[kThreads][kBlocks];
static int keep_every;
static pthread_barrier_t all_have_arenas;

static FRAME void* burst(void* row) {
  void** blocks = row;
  for (int i = 0; i < kBlocks; ++i) blocks[i] = memset(malloc(keep_every == 1 ? 4 : 200), 1, 4);
  pthread_barrier_wait(&all_have_arenas);
  for (int i = 0; i < kBlocks; ++i) {
    if ((i + 1) % keep_every == 0) continue;
    free(blocks[i]);
    blocks[i] = NULL;
  }
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  keep_every = atoi(argv[1]);
  pthread_t threads[kThreads];
  pthread_barrier_init(&all_have_arenas, NULL, kThreads);
  for (int i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, burst, g_blocks[i]);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  step();
}
