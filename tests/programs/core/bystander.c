// Allocates until its input ends. Its status says whether it ever had a breakpoint.
#include <poll.h>

#include "core/probed.h"

FRAME void stand_by(void) { keep(malloc(77)); }

int main(void) {
  bool probed = false;
  say("started\n");
  do {
    stand_by();
    probed |= is_probed();
  } while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 20) == 0);
  return probed;
}
