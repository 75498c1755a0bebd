// Built twice, with other names and frame sizes at the same offsets.
#include "target.h"

#ifndef NAME
#define NAME in_first
#define SIZE 201
#endif

FRAME void NAME(void) {
  volatile char padding[SIZE * 3 % 1000];
  padding[0] = 0;
  keep(malloc(SIZE + padding[0]));
}

void enter(void) {
  NAME();
  keep(NULL);
}
