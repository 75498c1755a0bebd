// Loses argv[1] bytes a second, in ten blocks, and does nothing else.
#include <poll.h>

#include "target.h"

FRAME void lose_slowly(size_t size) { drop(memset(malloc(size), 'x', size)); }

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 100) == 0) lose_slowly(atol(argv[1]) / 10);
  return 0;
}
