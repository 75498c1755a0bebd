// Only the kernel points to each block, as a thread's sigaltstack.
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "leaks/case.h"

static sem_t held;

static NOINLINE void install(size_t size) {
  const stack_t stack = {.ss_sp = calloc(1, size), .ss_size = size};
  if (sigaltstack(&stack, NULL) != 0) abort();
}

static void* hold(void* unused) {
  install(65162);
  scrub();
  sem_post(&held);
  for (;;) pause();
  return unused;
}

static void run(void) {
  install(65161);
  pthread_t thread;
  sem_init(&held, 0, 0);
  pthread_create(&thread, NULL, hold, NULL);
  sem_wait(&held);
}
