// Makes 1,000 POSIX timers at each of ten steps, and deletes them all at the next.
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "target.h"

int main(void) {
  static int timers[10000];
  struct sigevent quiet = {.sigev_notify = SIGEV_NONE};
  setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){100000, 100000});
  for (int i = 0; i < 10000; ++i) {
    if (i % 1000 == 0) step();
    if (syscall(SYS_timer_create, 0, &quiet, &timers[i]) != 0) return 1;
  }
  step();
  for (int i = 0; i < 10000; ++i) syscall(SYS_timer_delete, timers[i]);
  step();
  return 0;
}
