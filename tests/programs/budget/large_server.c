// A server with a heap of argv[1] MiB that makes 320,000 blocks a second. It loses 1 MiB every
// argv[2] ms at one line, and 120 bytes every argv[3] ms at another. A hot, healthy site makes
// blocks of the same size and contents.
//
// After each loss it prints the time and all that it has lost. When its input ends it prints the
// share of its time that went to mlbpf, as it saw that itself.
#include <poll.h>
#include <stdio.h>
#include <time.h>

#include "target.h"

enum { kSmall = 120, kLarge = 1 << 20, kBatch = 320, kRing = 50000, kBuckets = 4096 };

struct Record {
  struct Record* next;
  char text[];
};

static struct Record* g_records[kBuckets];
static void* g_ring[kRing];

static double seconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

FRAME void load(long bytes) {
  for (long i = 0; bytes > 0; ++i) {
    const long size = 200 + i % 7 * 96;
    struct Record* record = memset(malloc(size), 'r', size);
    record->next = g_records[i % kBuckets];
    g_records[i % kBuckets] = record;
    bytes -= size + 8;
  }
}

FRAME void* healthy(void) {
  void* volatile block = memset(malloc(kSmall), 'x', kSmall);
  return block;
}

FRAME void lose_small(void) { drop(memset(malloc(kSmall), 'x', kSmall)); }  // @small

FRAME void lose_large(void) { drop(memset(malloc(kLarge), 'x', kLarge)); }  // @large

// Half of the blocks are freed at once, and the others when the ring comes round.
FRAME void serve(void) {
  static long next;
  for (int i = 0; i < kBatch / 2; ++i, next = (next + 1) % kRing) {
    free(healthy());
    free(g_ring[next]);
    g_ring[next] = healthy();
  }
}

static void note_loss(long bytes) {
  static long lost;
  char line[64];
  snprintf(line, sizeof line, "lost %.3f %ld\n", seconds(CLOCK_REALTIME), lost += bytes);
  say(line);
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  load(atol(argv[1]) << 20);
  for (int i = 0; i < kRing; ++i) g_ring[i] = healthy();
  say("started\n");

  const double start = seconds(CLOCK_MONOTONIC);
  double large_due = start, small_due = start, fastest = 1, slow = 0;
  long batches = 0;
  for (double due = start; poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 0) == 0; ++batches) {
    const double before = seconds(CLOCK_THREAD_CPUTIME_ID);
    serve();
    // Cold caches make a batch a few times slower than the fastest, and probes far more.
    const double took = seconds(CLOCK_THREAD_CPUTIME_ID) - before;
    if (took < fastest) fastest = took;
    if (took > 10 * fastest) slow += took - fastest;
    const double now = seconds(CLOCK_MONOTONIC);
    for (; large_due <= now; large_due += atof(argv[2]) / 1e3) lose_large(), note_loss(kLarge);
    for (; small_due <= now; small_due += atof(argv[3]) / 1e3) lose_small(), note_loss(kSmall);
    due = due + 1e-3 < now - 1e-2 ? now : due + 1e-3;
    if (due > now) usleep((due - now) * 1e6);
  }
  const double elapsed = seconds(CLOCK_MONOTONIC) - start;
  printf("share %f rate %f\n", slow / elapsed, batches * kBatch / elapsed);
  return 0;
}
