// The program ends on a stack inside a block, while its first stack holds a pointer.
#include <ucontext.h>

#include "leaks/case.h"

static ucontext_t first, second;

static void on_second_stack(void) {
  void* volatile block = calloc(1, 282);
  if (block) finish();
}

static void run(void) {
  void* volatile block = calloc(1, 281);
  scrub();  // A context keeps the scratch registers too.
  getcontext(&second);
  second.uc_stack = (stack_t){.ss_sp = calloc(1, 100000), .ss_size = 100000};
  makecontext(&second, on_second_stack, 0);
  scrub();
  swapcontext(&first, &second);
  keep(block);
}
