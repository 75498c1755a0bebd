// Holds argv[1] blocks at once, then frees every second one.
#include "target.h"

void** blocks;

FRAME void hoard(long count) {
  for (long i = 0; i < count; ++i) blocks[i] = malloc(8);
}

int main(int argc, char** argv) {
  const long count = atol(argv[1]);
  blocks = calloc(count, sizeof *blocks);
  hoard(count);
  for (long i = 0; i < count; i += 2) {
    free(blocks[i]);
    blocks[i] = NULL;
  }
  return 0;
}
