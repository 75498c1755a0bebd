// Only the kernel points to each block: as epoll's user data, and as a timer's value.
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>

#include "leaks/case.h"

static void run(void) {
  struct epoll_event event = {EPOLLIN, {.ptr = calloc(1, 151)}};
  if (epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, eventfd(0, 0), &event) != 0) abort();

  struct sigevent notice = {.sigev_notify = SIGEV_SIGNAL,
                            .sigev_signo = SIGALRM,
                            .sigev_value.sival_ptr = calloc(1, 152)};
  timer_t timer;
  if (timer_create(CLOCK_MONOTONIC, &notice, &timer) != 0) abort();
}
