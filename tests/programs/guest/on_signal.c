// A service that leaks ten blocks at each SIGUSR1, and ends at SIGTERM.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

void* volatile last;

__attribute__((noipa)) static void serve_request(void) {
  for (int i = 0; i < 10; ++i) last = malloc(77);
  last = NULL;
}

// It appends its progress to the file in its argument.
int main(int argc, char** argv) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  sigaddset(&signals, SIGTERM);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  FILE* log = fopen(argv[1], "a");
  setlinebuf(log);
  fputs("ready\n", log);
  for (int signal; sigwait(&signals, &signal) == 0 && signal == SIGUSR1;) {
    serve_request();
    fputs("served\n", log);
  }
  return 0;
}
