// Single-steps itself through prologues, epilogues and a PLT stub, and allocates at each step.
#include <signal.h>
#include <x86intrin.h>

#include "target.h"

enum { kTrapFlag = 0x100 };

static volatile int sink;

FRAME void on_step(int signal) { keep(malloc(33)); }

FRAME void stepped(int size) {
  volatile char variable[size];
  variable[0] = getppid();
  sink = (unsigned char)variable[0];
}

// With a frame pointer, so that pushing the flags does not move the frame.
FRAME __attribute__((optimize("no-omit-frame-pointer"))) void step_through(void) {
  __writeeflags(__readeflags() | kTrapFlag);
  stepped(40);
  __writeeflags(__readeflags() & ~kTrapFlag);
}

int main(void) {
  stepped(40);  // Binds getppid.
  signal(SIGTRAP, on_step);
  step_through();
  return 0;
}
