// Only memory that the program took from sbrk points to the block.
#include "leaks/case.h"

static void run(void) {
  void** own = sbrk(4096);
  own[8] = calloc(1, 146);
}
