// A service with a true leak, a cache that hangs from a table older than any attach, and churn.
// It says "served" after each 2,000 requests that a line of input asks for, and churns all along.
#define OWN_MAIN
#include <poll.h>

#include "leaks/case.h"

enum { kBuckets = 64, kSessions = 200, kBatch = 2000 };

struct entry {
  struct entry* next;
  char* value;
};

static struct entry** table;
static void* sessions[kSessions];
static unsigned seed = 1;

static NOINLINE void lose_receipt(void) { keep(memset(malloc(72), 'r', 72)); }

static NOINLINE void cache_answer(void) {
  struct entry** bucket = &table[rand_r(&seed) % kBuckets];
  struct entry* entry = malloc(sizeof *entry);
  *entry = (struct entry){*bucket, strdup("an answer that is never evicted")};
  *bucket = entry;
}

// Its sizes include the leak's, so the two take over each other's addresses.
static NOINLINE void renew_session(void) {
  void** session = &sessions[rand_r(&seed) % kSessions];
  free(*session);
  *session = calloc(1, 8 + rand_r(&seed) % 200);
}

int main(void) {
  table = calloc(kBuckets, sizeof *table);
  for (int i = 0; i < kBatch; ++i) cache_answer(), renew_session();
  say("ready\n");
  for (;;) {
    for (int i = 0; i < 20; ++i) renew_session();
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1) == 0) continue;
    if (!await_line()) return 0;
    for (int i = 0; i < kBatch; ++i) {
      cache_answer();
      renew_session();
      if (i % 10 == 0) lose_receipt();
    }
    say("served\n");
  }
}
