// Allocates from places that are hard to unwind through.
#include <pthread.h>
#include <signal.h>

#include "target.h"

static volatile int sink;

FRAME __attribute__((constructor)) void before_main(void) { keep(malloc(101)); }

FRAME int compare(const void* a, const void* b) {
  keep(malloc(102));
  return *(const int*)a - *(const int*)b;
}

FRAME void sort_pair(void) {
  int pair[] = {2, 1};
  qsort(pair, 2, sizeof *pair, compare);
  sink = pair[0];
}

FRAME void on_signal(int signal) { keep(malloc(103)); }

FRAME void interrupted(void) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
  sink = raise(SIGUSR1);
}

FRAME void descend(int levels) {
  volatile char padding[200];
  padding[0] = levels;
  if (levels > 1) {
    descend(levels - 1);
  } else {
    keep(malloc(104));
  }
  sink = (unsigned char)padding[0];
}

FRAME void with_odd_frame(int size) {
  _Alignas(64) volatile char aligned[64];
  volatile char variable[size];
  aligned[0] = variable[0] = 1;
  keep(malloc(105));
  sink = aligned[0] + variable[0];
}

FRAME void* in_thread(void* unused) {
  keep(malloc(106));
  return NULL;
}

int main(int argc, char** argv) {
  sort_pair();
  interrupted();
  descend(argc > 1 ? atoi(argv[1]) : 100);
  with_odd_frame(5000 * argc);
  pthread_t thread;
  pthread_create(&thread, NULL, in_thread, NULL);
  pthread_join(thread, NULL);
  return 0;
}
