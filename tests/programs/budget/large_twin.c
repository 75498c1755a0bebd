// Loses 1 MiB each half second, in memory that a healthy site has touched first and freed. Its
// calls are too many to be traced, and with argv[1] MiB of ballast no proving window can be
// afforded.
#include <malloc.h>
#include <poll.h>

#include "target.h"

enum { kSize = 1 << 20 };

FRAME void healthy(void) { free(memset(malloc(kSize), 'x', kSize)); }

FRAME void leaking(void) { drop(memset(malloc(kSize), 'x', kSize)); }

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  keep(memset(malloc(atol(argv[1]) << 20), 0, atol(argv[1]) << 20));
  mallopt(M_MMAP_THRESHOLD, 16 * kSize);
  mallopt(M_TRIM_THRESHOLD, 64 * kSize);
  say("started\n");
  for (long turn = 1; poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 1) == 0; ++turn) {
    for (int i = 0; i < 100; ++i) free(malloc(32));
    if (turn % 500 == 0) leaking();
    if (turn % 250 == 0) healthy();
  }
  return 0;
}
