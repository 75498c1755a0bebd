// For each number read, that many pairs of malloc and free, ten frames below main.
#include <stdio.h>
#include <stdlib.h>

void* kept[64];

__attribute__((noinline)) static long churn(int depth, long pairs) {
  if (depth > 1) {
    const long done = churn(depth - 1, pairs);
    __asm__ volatile("" : : : "memory");  // Keeps the call a call.
    return done;
  }
  for (long i = 0; i < pairs; ++i) {
    free(kept[i % 64]);
    kept[i % 64] = malloc(16 + i % 200);
  }
  return pairs;
}

int main(void) {
  setlinebuf(stdout);
  for (long pairs; scanf("%ld", &pairs) == 1;) {
    puts(churn(10, pairs) == 0 ? "job-ready" : "job-done");
  }
}
