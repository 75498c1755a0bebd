// Has lost 2 MB by its step, and loses 80 KB a second until it is killed.
#include <stdbool.h>

#include "target.h"

static void* volatile last;

FRAME static void forget_order(void) {
  last = memset(malloc(4000), 1, 4000);  // @order
  last = NULL;
}

int main(void) {
  for (int i = 0; i < 500; ++i) forget_order();
  (void)!write(STDOUT_FILENO, "step\n", 5);
  while (true) {
    forget_order();
    usleep(50000);
  }
}
