// After one step, it keeps blocks of as many KiB as its argument says, until it is killed.
#include <stdbool.h>

#include "target.h"

FRAME static void keep_a_note(void) { keep(malloc(100)); }

FRAME static void hoard_frames(size_t size) {
  void* block = malloc(size);  // @hoard
  keep(memset(block, 1, size));
}

int main(int argc, char** argv) {
  step();
  while (true) {
    keep_a_note();
    hoard_frames(atoi(argv[1]) * 1024UL);
    usleep(100000);
  }
}
