// worker SIZE [exec]: loses ten blocks of that size at each step. It may first run itself again.
#include "target.h"

FRAME static void lose_batch(size_t size) {
  for (int i = 0; i < 10; ++i) drop(memset(malloc(size), 1, size));
}

FRAME static void wipe_stack(void) {
  char junk[4096];
  explicit_bzero(junk, sizeof junk);
}

int main(int argc, char** argv) {
  char byte;
  for (say("step\n"); read(STDIN_FILENO, &byte, 1) == 1; say("step\n")) {
    if (argc > 2) execl(argv[0], argv[0], argv[1], NULL);
    lose_batch(atoi(argv[1]));
    wipe_stack();
  }
  return 0;
}
