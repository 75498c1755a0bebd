// Threads that pass blocks to each other and exit, failed reallocs, and forks. None of it is wrong.
#include <pthread.h>
#include <stdint.h>
#include <sys/wait.h>

#include "target.h"

enum { kThreads = 12, kSlots = 16, kRounds = 400 };

static void* slots[kSlots];
static volatile size_t too_much = SIZE_MAX / 2;

FRAME void* trade(void* number) {
  unsigned seed = (uintptr_t)number + getpid();
  for (int round = 0; round < kRounds; ++round) {
    void* mine = malloc(1 + rand_r(&seed) % 200);
    void* theirs = __atomic_exchange_n(&slots[rand_r(&seed) % kSlots], mine, __ATOMIC_ACQ_REL);
    if (theirs && round % 3 == 0) {
      void* larger = realloc(theirs, round % 2 ? too_much : 300 + rand_r(&seed) % 2000);
      if (larger) theirs = larger;
    }
    free(theirs);
  }
  return NULL;
}

static void empty_slots(void) {
  for (int i = 0; i < kSlots; ++i) free(__atomic_exchange_n(&slots[i], NULL, __ATOMIC_ACQ_REL));
}

int main(void) {
  step();
  pthread_t threads[kThreads];
  for (uintptr_t i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, trade, (void*)i);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  if (fork() == 0) {
    trade(NULL);
    empty_slots();
    return 0;
  }
  int status;
  wait(&status);
  empty_slots();
  return status != 0;
}
