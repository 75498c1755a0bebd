// Runs the twins of seed argv[1], and loses 100 blocks a second. A ballast of argv[2] MiB makes
// proving windows too expensive.
#include "budget/twins.h"

#include <poll.h>

#include "target.h"

#define MAKER(name) \
  FRAME void* name(size_t size) { return memset(malloc(size), 'x', size); }

MAKER(leaking)
MAKER(passing)
MAKER(batched)
MAKER(queued)
MAKER(tabled)
MAKER(rare)
MAKER(cached)

static void* make(enum Twin twin, size_t size) {
  static void* (*const kMakers[])(size_t) = {leaking, passing, batched, queued,
                                             tabled,  rare,    cached};
  return kMakers[twin](size);
}

static struct Twins g_twins = {.make = make, .release = free, .lose = drop};

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const size_t ballast = atol(argv[2]) << 20;
  void* const block = malloc(ballast);
  for (size_t at = 0; at < ballast; at += 4096) ((volatile char*)block)[at] = 0;
  keep(block);
  twins_begin(&g_twins, atol(argv[1]), 10);
  say("started\n");
  while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 1) == 0) twins_step(&g_twins);
  return 0;
}
