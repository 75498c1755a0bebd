// Tidies up at Ctrl-Z before it stops, as an editor does.
#include <signal.h>

#include "target.h"

static void suspend(int number) {
  say("tidied\n");
  raise(number);
  say("continued\n");
}

int main(void) {
  const struct sigaction action = {.sa_handler = suspend,
                                   .sa_flags = SA_RESETHAND | SA_NODEFER | SA_RESTART};
  sigaction(SIGTSTP, &action, NULL);
  keep(malloc(1));
  step();
  return 0;
}
