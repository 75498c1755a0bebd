// Only thread-local storage points to each block: two threads' variables, and a key's value.
#include <pthread.h>
#include <semaphore.h>

#include "leaks/case.h"

static __thread void* volatile t_block;
static sem_t held;

static NOINLINE void make(size_t size) { t_block = calloc(1, size); }

static void* hold(void* unused) {
  make(132);
  scrub();
  sem_post(&held);
  for (;;) pause();
  return unused;
}

static void run(void) {
  make(131);
  pthread_t thread;
  sem_init(&held, 0, 0);
  pthread_create(&thread, NULL, hold, NULL);
  sem_wait(&held);
  pthread_key_t key;
  pthread_key_create(&key, NULL);
  pthread_setspecific(key, calloc(1, 133));
}
