// Allocates now and then. A byte of input makes it lose blocks (l), start to grow (g), hand over to
// a forked child (f), or say whether it has breakpoints (p).
#include <poll.h>
#include <sys/wait.h>

#include "core/probed.h"

FRAME void lose(void) {
  for (volatile int i = 0; i < 10; i = i + 1) memset(malloc(120), 0, 120);
}

int main(void) {
  bool grows = false;
  say("started\n");
  for (char order = 0;; order = 0) {
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 50) && read(STDIN_FILENO, &order, 1) < 1) {
      return 0;
    }
    free(malloc(30));
    if (order == 'l') lose();
    if (order == 'g') grows = true;
    if (grows) keep(memset(malloc(1 << 16), 1, 1 << 16));
    // From here on the child takes the orders.
    if (order == 'f' && fork() != 0) return wait(NULL) < 0;
    if (order == 'p') say(is_probed() ? "probed\n" : "clean\n");
    if (order) say("step\n");
  }
}
