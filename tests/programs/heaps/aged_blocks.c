// Makes an old block on one thread and a young one on another, and releases many. It prints
// "ADDRESS THREAD" for both.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "heaps/visible.h"

void* volatile old;
void* volatile young;
void* volatile many[200000];

API void* make_old(void* unused) {
  old = malloc(111);
  printf("%p %d\n", old, gettid());
  return NULL;
}

API void make_young(void) {
  young = malloc(222);
  printf("%p %d\n", young, gettid());
}

API void make_many(int count) {
  for (int i = 0; i < count; ++i) many[i] = malloc(33);
}

API void release_many(int count) {
  for (int i = 0; i < count; ++i) free(many[i]);  // @release
}

// The arguments are the pause in milliseconds, and how many blocks are released.
int main(int argc, char** argv) {
  pthread_t thread;
  pthread_create(&thread, NULL, make_old, NULL);
  pthread_join(thread, NULL);
  usleep(atoi(argv[1]) * 1000);
  make_young();
  make_many(atoi(argv[2]));
  release_many(atoi(argv[2]));
  return 0;
}
