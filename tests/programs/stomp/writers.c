// Three threads keep g_level between 0 and 100. After a step a fourth starts, and spoils it.
#include <pthread.h>

#include "target.h"

volatile int g_level = 50;
volatile long g_table[4];
static int done;

FRAME static void set_level(int level) {
  g_level = level;  // @legal
}

static void* regulate(void* unused) {
  for (int i = 0; !__atomic_load_n(&done, __ATOMIC_RELAXED); ++i) {
    set_level(i % 101);
    usleep(50);
  }
  return unused;
}

FRAME static void spoil(int level) {
  g_level = level;  // @spoil
}

static void* rebel(void* unused) {
  for (int i = 0; i < 5; ++i) {
    usleep(20000);
    spoil(-7);
    g_table[2] = 1000 + i;  // @table
  }
  return unused;
}

int main(void) {
  pthread_t threads[4];
  for (int i = 0; i < 3; ++i) pthread_create(&threads[i], NULL, regulate, NULL);
  step();
  pthread_create(&threads[3], NULL, rebel, NULL);
  pthread_join(threads[3], NULL);
  __atomic_store_n(&done, 1, __ATOMIC_RELAXED);
  for (int i = 0; i < 3; ++i) pthread_join(threads[i], NULL);
  return 0;
}
