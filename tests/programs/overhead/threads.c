// argv[1] threads make argv[2] pairs of malloc and free each. It prints the seconds.
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#include "target.h"

static long pairs;

static void* churn(void* unused) {
  void* kept[64] = {};
  for (long i = 0; i < pairs; ++i) {
    free(kept[i % 64]);
    kept[i % 64] = malloc(16 + i % 200);
  }
  for (int i = 0; i < 64; ++i) free(kept[i]);
  return unused;
}

int main(int argc, char** argv) {
  const int count = atoi(argv[1]);
  pairs = atol(argv[2]);
  pthread_t threads[count];
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int i = 0; i < count; ++i) pthread_create(&threads[i], NULL, churn, NULL);
  for (int i = 0; i < count; ++i) pthread_join(threads[i], NULL);
  clock_gettime(CLOCK_MONOTONIC, &end);
  printf("%f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
  return 0;
}
