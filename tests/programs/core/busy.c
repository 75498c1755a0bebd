// Checks its own work with threads, signals, forks and execs until its input ends. Then it waits
// for its code to be free of breakpoints, and says so.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "core/probed.h"

static volatile sig_atomic_t signals;

static void count_signal(int signal) { ++signals; }

static void* churn(void* unused) {
  for (int size = 1; size < 40; ++size) {
    char* block = memset(malloc(size), size, size);
    block = realloc(block, 50 * size);
    if (block[size - 1] != size) _exit(1);
    free(block);
  }
  return NULL;
}

static void expect_status(pid_t child, int code) {
  int status;
  if (waitpid(child, &status, 0) != child || status != code << 8) _exit(2);
}

int main(int argc, char** argv) {
  if (argc > 1) return churn(NULL) ? 0 : 7;
  signal(SIGUSR1, count_signal);
  say("started\n");
  do {
    pthread_t thread;
    pthread_create(&thread, NULL, churn, NULL);
    signals = 0;
    for (int i = 0; i < 30; ++i) raise(SIGUSR1);
    if (signals != 30) _exit(3);
    pthread_join(thread, NULL);
    pid_t child = fork();
    if (child == 0) _exit(churn(NULL) ? 0 : 5);
    expect_status(child, 5);
    if (posix_spawn(&child, argv[0], NULL, NULL, (char*[]){argv[0], "leaf", NULL}, NULL)) _exit(4);
    expect_status(child, 7);
  } while (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 2) == 0);
  for (int tries = 0; is_probed(); ++tries) {
    if (tries == 3000) _exit(6);
    usleep(10000);
  }
  say("right and unprobed\n");
  return 0;
}
