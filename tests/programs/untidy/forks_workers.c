// A quiet parent. For each byte of input it forks a worker that calls the allocator 300,000 times,
// and prints how many microseconds that took, and whether malloc had a breakpoint in the end. After
// the byte d, the worker is a grandchild whose parent ends at once.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "target.h"

static long microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

// In the C library, code lies at its offset in the file.
static int malloc_is_probed(void) {
  const char* code = dlsym(RTLD_DEFAULT, "malloc");
  Dl_info file;
  dladdr(code, &file);
  char original[16];
  const int fd = open(file.dli_fname, O_RDONLY);
  if (pread(fd, original, sizeof original, code - (char*)file.dli_fbase) <= 0) _exit(92);
  return memcmp(code, original, sizeof original) != 0;
}

int main(void) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  say("step\n");
  for (char order; read(STDIN_FILENO, &order, 1) == 1; say("step\n")) {
    free(malloc(9));
    const long start = microseconds();
    if (fork() == 0) {
      if (order == 'd' && fork() != 0) return 0;
      for (int i = 0; i < 300000; ++i) free(malloc(40));
      const long took = microseconds() - start;
      printf("%ld %s\n", took, malloc_is_probed() ? "probed" : "clean");
      return 0;
    }
    while (wait(NULL) > 0) continue;
  }
  return 0;
}
