// Stale pointers to two blocks are left on the stack and in the TLS of a thread that has ended.
#include <pthread.h>

#include "leaks/case.h"

static __thread void* volatile t_block;

static NOINLINE void lose(void) {
  void* volatile frame[256];
  frame[0] = calloc(1, 271);
  t_block = calloc(1, 272);
  keep((void*)frame);
}

static void* work(void* unused) {
  lose();
  return unused;
}

static void run(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, NULL);
  pthread_join(thread, NULL);
}
