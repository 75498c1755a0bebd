// The main loop of the programs in this folder: one step of work for each byte of input, so that a
// test can take a snapshot between any two.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kKiB = 1024, kMiB = 1024 * 1024 };

static void step(int number);

static inline __attribute__((always_inline)) void* filled(size_t size) {
  return memset(malloc(size), 1, size);
}

// Healthy noise: requests of random sizes, of which a random number are in flight at any time.
static __attribute__((noinline)) void serve_requests(void) {
  static void* in_flight[32];
  for (int i = 0; i < 32; ++i) {
    free(in_flight[i]);
    in_flight[i] = rand() % 2 ? filled(1 + rand() % kKiB) : NULL;
  }
}

int main(void) {
  puts("ready");
  fflush(stdout);
  char byte;
  for (int number = 1; read(0, &byte, 1) == 1; ++number) {
    serve_requests();
    step(number);
    printf("step %d done\n", number);
    fflush(stdout);
  }
  return 0;
}
