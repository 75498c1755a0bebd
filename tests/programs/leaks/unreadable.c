// The only pointer to a block is in memory that no other process may read.
#include <sys/mman.h>
#include <sys/syscall.h>

#include "leaks/case.h"

static void run(void) {
  const int secret = syscall(SYS_memfd_secret, 0);
  if (secret < 0 || ftruncate(secret, 4096) != 0) abort();
  void** page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, secret, 0);
  *page = calloc(1, 301);
}
