// A memfd and a tmpfs file that are written to and never mapped, so that no RSS shows them.
#include <fcntl.h>
#include <sys/mman.h>

#include "growth/steps.h"

static void step(int number) {
  static int files[2];
  if (number == 1) {
    files[0] = memfd_create("journal", 0);
    files[1] = open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
  }
  for (int i = 0; i < 2; ++i) {
    if (posix_fallocate(files[i], 0, number * 256 * kKiB) != 0) abort();
  }
}
