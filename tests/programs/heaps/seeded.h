// Runs `work` on several threads at once, each with its own repeatable random numbers.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

enum { kMaxThreads = 8, kSteps = 1500 };

static __thread unsigned seed;

static inline unsigned below(unsigned limit) { return rand_r(&seed) % limit; }

// The arguments are SEED THREADS. Each thread's argument is its seed.
static inline void run_seeded(char** argv, void* (*work)(void*)) {
  pthread_t threads[kMaxThreads];
  const int count = atoi(argv[2]);
  for (intptr_t i = 0; i < count; ++i) {
    if (pthread_create(&threads[i], NULL, work, (void*)(atoi(argv[1]) + i)) != 0) abort();
  }
  for (int i = 0; i < count; ++i) pthread_join(threads[i], NULL);
}
