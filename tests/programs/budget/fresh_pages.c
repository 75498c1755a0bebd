// Touches fresh memory in several ways, each in a function of its own, between two steps.
#include <pthread.h>
#include <sys/mman.h>

#include "target.h"

enum { kMiB = 1 << 20 };

static char* fresh(size_t size) {
  return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

FRAME void by_hand(void) {
  volatile char* const pages = fresh(8 * kMiB);
  for (size_t at = 0; at < 8 * kMiB; at += 4096) pages[at] = 1;  // @hand
}

FRAME void by_memset(void) { keep(memset(malloc(4 * kMiB), 1, 4 * kMiB)); }  // @memset

FRAME void given_back(void) { munmap(memset(fresh(16 * kMiB), 1, 16 * kMiB), 16 * kMiB); }

FRAME void in_huge_pages(void) {
  char* const pages = (char*)(((size_t)fresh(14 * kMiB) + 2 * kMiB - 1) & -(size_t)(2 * kMiB));
  madvise(pages, 12 * kMiB, MADV_HUGEPAGE);
  drop(memset(pages, 1, 12 * kMiB));
}

FRAME void* in_a_new_thread(void* unused) {
  drop(memset(fresh(2 * kMiB), 1, 2 * kMiB));
  return unused;
}

int main(void) {
  step();
  by_hand();
  by_memset();
  given_back();
  in_huge_pages();
  pthread_t thread;
  pthread_create(&thread, NULL, in_a_new_thread, NULL);
  pthread_join(thread, NULL);
  step();
  return 0;
}
