// Only a pointer into its middle leads to a block, which points to another.
#include "leaks/case.h"

char* g_middle;

static void run(void) {
  void** block = calloc(1, 181);
  block[2] = calloc(1, 182);
  g_middle = (char*)block + 40;
}
