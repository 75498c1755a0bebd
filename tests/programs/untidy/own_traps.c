// Runs breakpoints of its own, in its code and in generated code, and counts them in a handler.
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "target.h"

static volatile sig_atomic_t traps;

static void count_trap(int signal) { traps = traps + 1; }

int main(void) {
  signal(SIGTRAP, count_trap);
  free(malloc(10));
  __asm__ volatile("int3");
  char* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(code, 0xcc, 40);
  memset(code + 40, 0x90, 40);
  code[80] = '\xc3';
  ((void (*)(void))code)();
  raise(SIGTRAP);
  printf("%d traps\n", traps);
  return 0;
}
