// Has a ring, whose requests could hold pointers.
#include <linux/io_uring.h>
#include <sys/syscall.h>

#include "leaks/case.h"

static void run(void) {
  struct io_uring_params parameters = {0};
  if (syscall(SYS_io_uring_setup, 1, &parameters) < 0) abort();
}
