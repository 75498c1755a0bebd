#include <sys/mman.h>

#include "growth/steps.h"

static void step(int number) {
  memset(mmap(NULL, kMiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, kMiB);
}
