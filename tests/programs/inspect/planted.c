// usage: planted [LOST [small]]
// Loses blocks of 777 bytes, each with one of 55, in several threads. It keeps blocks of every size
// and alignment, and frees as many, which leaves pointers to the lost ones in free memory.
#include <pthread.h>
#include <stdint.h>

#include "target.h"

enum { kThreads = 3, kKept = 600 };

static void* g_kept[kThreads + 1][kKept];
static int lost = 1000;
static int step_of_kept = 1;
static pthread_barrier_t done;

static FRAME void** lose(void) {
  void** block = calloc(1, 777);
  block[3] = calloc(1, 55);
  return block;
}

static FRAME void work(void** kept) {
  void** freed = NULL;
  for (int i = 0; i < kKept; i += step_of_kept) {
    const size_t size = i % 100 == 99 ? 300000 + i : i % 10 == 9 ? 40 * i : i;
    if (i % 7 != 1 || posix_memalign(&kept[i], 32 << i % 9, size) != 0) kept[i] = malloc(size);
    if (step_of_kept == 1 || size < 100000) memset(kept[i], 0, size);
  }
  for (int i = 0; i < lost / (kThreads + 1); ++i) {
    void** holder = malloc(48 + 16 * (i % 30));
    holder[0] = freed;
    holder[4] = lose();
    freed = holder;
  }
  while (freed != NULL) {
    void** next = freed[0];
    free(freed);
    freed = next;
  }
}

static void* work_and_stay(void* kept) {
  work(kept);
  pthread_barrier_wait(&done);
  while (1) pause();
  return NULL;
}

int main(int argc, char** argv) {
  if (argc > 1) lost = atoi(argv[1]);
  if (argc > 2) step_of_kept = 33;
  pthread_barrier_init(&done, NULL, kThreads + 1);
  for (int i = 0; i < kThreads; ++i) {
    pthread_t thread;
    pthread_create(&thread, NULL, work_and_stay, g_kept[i]);
  }
  work(g_kept[kThreads]);
  pthread_barrier_wait(&done);
  step();
  _exit(0);
}
