// After a step, allocates at 4,096 sites as fast as it can until more input comes. Then it says how
// often it did, and stays until its input ends.
#include <poll.h>
#include <stdio.h>

#include "target.h"

enum { kDepth = 12, kSites = 1 << kDepth };

static void* blocks[kSites];

// The bits of `site` choose the calls, and so the stack.
FRAME static void descend(int site, int depth) {
  if (depth == kDepth) {
    free(blocks[site]);
    blocks[site] = malloc(32);
  } else if (site >> depth & 1) {
    descend(site, depth + 1);
    __asm__ volatile("# left");
  } else {
    descend(site, depth + 1);
    __asm__ volatile("# right");
  }
}

int main(void) {
  long allocations = 0;
  step();
  do {
    for (int site = 0; site < kSites; ++site) descend(site, 0);
    allocations += kSites;
  } while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) == 0);
  char line[40];
  snprintf(line, sizeof line, "allocations %ld\n", allocations);
  say(line);
  step();
  step();
  return 0;
}
