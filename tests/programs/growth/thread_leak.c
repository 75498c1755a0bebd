// Workers that wait for ever. With UNJOINED they end, but nobody joins them.
#include <pthread.h>
#include <semaphore.h>

#include "growth/steps.h"

static sem_t started;

static void* work(void* unused) {
  char scratch[64 * kKiB];
  explicit_bzero(scratch, sizeof scratch);
  sem_post(&started);
#ifndef UNJOINED
  pause();
#endif
  return NULL;
}

static void step(int number) {
  if (number == 1) sem_init(&started, 0, 0);
  for (int i = 0; i < 2; ++i) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    sem_wait(&started);
  }
}
