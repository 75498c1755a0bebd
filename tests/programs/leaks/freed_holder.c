// The only pointer to a block is left in another that has been freed.
#include "leaks/case.h"

static void run(void) {
  void* volatile* holder = calloc(1, 400);
  holder[20] = calloc(1, 251);
  free((void*)holder);
}
