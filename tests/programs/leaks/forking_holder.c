// Exits while the only thread that points to a block is forking, and so is mostly held by mlbpf.
#include <pthread.h>
#include <semaphore.h>

#include "leaks/case.h"

static sem_t held;

static void* hold(void* unused) {
  void* volatile block = calloc(1, 113);
  scrub();
  sem_post(&held);
  while (block) {
    if (fork() == 0) _exit(0);
  }
  return unused;
}

static void run(void) {
  pthread_t thread;
  sem_init(&held, 0, 0);
  pthread_create(&thread, NULL, hold, NULL);
  sem_wait(&held);
  usleep(3000);
}
