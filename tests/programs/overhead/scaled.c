// Makes argv[2] of what argv[1] names, and then loses one block of 777 bytes.
//
//   blocks: that many, from argv[3] stacks    threads, processes: each allocates, and all overlap
//   libraries: loads argv[3]/0.so and on, and allocates after each
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>

#include "target.h"

void** blocks;
static pthread_barrier_t everyone;

// The bits of `site` choose the calls, and so the stack.
FRAME static void descend(long site, int depth, void** slot) {
  if (depth == 0) {
    *slot = malloc(24);
  } else if (site & 1) {
    descend(site >> 1, depth - 1, slot);
    __asm__ volatile("# left");
  } else {
    descend(site >> 1, depth - 1, slot);
    __asm__ volatile("# right");
  }
}

static void* work(void* slot) {
  descend(0, 1, slot);
  pthread_barrier_wait(&everyone);
  return NULL;
}

FRAME static void lose_later(void) {
  void* volatile block = malloc(777);
  block = NULL;
  (void)block;
}

FRAME static void scrub(void) {
  volatile char below[16384];
  for (size_t i = 0; i < sizeof below; ++i) below[i] = 0;
}

static void make_threads(long count) {
  pthread_t threads[count];
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 64 << 10);
  pthread_barrier_init(&everyone, NULL, count);
  for (long i = 0; i < count; ++i) {
    if (pthread_create(&threads[i], &small, work, &blocks[i]) != 0) exit(1);
  }
  for (long i = 0; i < count; ++i) pthread_join(threads[i], NULL);
}

static void make_processes(long count) {
  int ends[2];
  if (pipe(ends) != 0) exit(1);
  for (long i = 0; i < count; ++i) {
    if (fork() != 0) continue;
    descend(0, 1, blocks);
    close(ends[1]);
    _exit(read(ends[0], ends, 1));
  }
  close(ends[1]);
  while (wait(NULL) > 0) continue;
}

static void load_libraries(long count, const char* folder) {
  for (long i = 0; i < count; ++i) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%ld.so", folder, i);
    if (!dlopen(path, RTLD_NOW)) exit(1);
    descend(0, 1, &blocks[i]);
  }
}

int main(int argc, char** argv) {
  const long count = atol(argv[2]);
  blocks = calloc(count, sizeof *blocks);
  if (strcmp(argv[1], "blocks") == 0) {
    const long stacks = atol(argv[3]);
    for (long i = 0; i < count; ++i) descend(i % stacks, 17, &blocks[i]);
  }
  if (strcmp(argv[1], "threads") == 0) make_threads(count);
  if (strcmp(argv[1], "processes") == 0) make_processes(count);
  if (strcmp(argv[1], "libraries") == 0) load_libraries(count, argv[3]);
  lose_later();
  scrub();
  return 0;
}
