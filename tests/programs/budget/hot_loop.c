// Makes a million blocks a second on a heap of argv[1] MiB, and loses one in 2,000. The healthy
// site beside the leak has the same size and contents. With argv[2] it starts out quiet, until it
// gets input.
//
// When its input ends it prints the share of its time that went to probes, as it saw that itself.
#include <poll.h>
#include <stdio.h>
#include <time.h>

#include "target.h"

enum { kSize = 64, kChunk = 80, kBatch = 1000 };
// A batch takes under a third of this untraced, and more even under the probes on free alone.
static const double kSlowBatch = 300e-6;

static void** ring;
static long slots, next;

static double seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

FRAME void* healthy(void) {
  void* volatile block = memset(malloc(kSize), 'x', kSize);
  return block;
}

FRAME void leak(void) {
  void* volatile block = memset(malloc(kSize), 'x', kSize);  // @leak
  block = NULL;
  (void)block;
}

// Half of the blocks are freed at once, and the others when the ring comes round.
FRAME void batch(int count) {
  static long calls;
  for (int i = 0; i < count; ++i) {
    if (++calls % 2000 == 0) {
      leak();
    } else if (calls % 2) {
      free(healthy());
    } else {
      free(ring[next]);
      ring[next] = healthy();
      next = (next + 1) % slots;
    }
  }
}

static int has_input(int milliseconds) {
  return poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, milliseconds) != 0;
}

int main(int argc, char** argv) {
  slots = (atol(argv[1]) << 20) / (kChunk + sizeof *ring);
  ring = calloc(slots, sizeof *ring);
  for (long i = 0; i < slots; ++i) ring[i] = healthy();
  say("started\n");
  if (argc > 2) {
    while (!has_input(20)) free(healthy());
    step();
  }

  const double start = seconds(CLOCK_MONOTONIC);
  double slow = 0;
  long batches = 0;
  for (double due = start; !has_input(0); ++batches) {
    const double before = seconds(CLOCK_THREAD_CPUTIME_ID);
    batch(kBatch);
    const double took = seconds(CLOCK_THREAD_CPUTIME_ID) - before;
    if (took > kSlowBatch) slow += took;
    const double now = seconds(CLOCK_MONOTONIC);
    due = due + 1e-3 < now - 1e-2 ? now : due + 1e-3;
    if (due > now) usleep((due - now) * 1e6);
  }
  const double elapsed = seconds(CLOCK_MONOTONIC) - start;
  printf("share %f rate %f\n", slow / elapsed, batches * kBatch / elapsed);
  return 0;
}
