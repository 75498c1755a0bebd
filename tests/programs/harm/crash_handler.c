// A crash handler names the functions that led to a fault inside the allocator.
//
// usage: crash_handler abort|fault
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>

#include "target.h"

enum { kMostFrames = 32 };

static void on_crash(int signal) {
  void* frames[kMostFrames];
  const int count = backtrace(frames, kMostFrames);
  for (int i = 0; i < count; ++i) {
    Dl_info info;
    say(dladdr(frames[i], &info) && info.dli_sname ? info.dli_sname : "?");
    say("\n");
  }
  step();
  _exit(0);
}

// glibc aborts when it finds that the size of the heap's top is absurd.
FRAME void damage_the_top(void) {
  char* volatile last = malloc(3000);
  memset(last + 3000, 0x7f, 8);
  keep(calloc(1, 9000));
}

// posix_memalign faults when it stores its result.
FRAME void pass_a_bad_pointer(void) {
  void** volatile nowhere = (void**)8;
  _exit(posix_memalign(nowhere, 64, 100) + 1);
}

int main(int argc, char** argv) {
  void* frame;
  backtrace(&frame, 1);  // Its first call loads the unwinder, and allocates.
  signal(SIGABRT, on_crash);
  signal(SIGSEGV, on_crash);
  step();
  free(malloc(1));
  if (strcmp(argv[1], "abort") == 0) damage_the_top();
  pass_a_bad_pointer();
  return 1;
}
