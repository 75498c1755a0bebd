// Only a stack points to each block: the main thread's, and that of a thread that sleeps.
#include <pthread.h>
#include <semaphore.h>

#include "leaks/case.h"

static sem_t held;

static void* hold(void* unused) {
  void* volatile block = calloc(1, 112);
  scrub();
  sem_post(&held);
  while (block) pause();
  return unused;
}

static void run(void) {
  pthread_t thread;
  sem_init(&held, 0, 0);
  pthread_create(&thread, NULL, hold, NULL);
  sem_wait(&held);
  void* volatile block = calloc(1, 111);
  if (block) finish();
}
