// Starts argv[1] processes that sleep, and then argv[2] short ones each second, until its input
// ends.
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>

#include "target.h"

static void start(char* self, char* role) {
  pid_t child;
  if (posix_spawn(&child, self, NULL, NULL, (char*[]){self, role, NULL}, environ) != 0) _exit(1);
}

int main(int argc, char** argv) {
  if (argc == 2) {
    keep(malloc(100));
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return strcmp(argv[1], "sleep") == 0 ? pause() : 0;
  }
  signal(SIGCHLD, SIG_IGN);
  for (int i = atoi(argv[1]); i > 0; --i) start(argv[0], "sleep");
  say("started\n");
  const int each_second = atoi(argv[2]);
  while (
      !poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, each_second ? 1000 / each_second - 1 : -1)) {
    start(argv[0], "short");
  }
  return 0;
}
