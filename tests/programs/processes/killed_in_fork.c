// While its tracer is stopped, kills a thread that has forked and has yet to tell the tracer so.
// argv[1] says by what: "exit", or "exec" of a program that waits for the child.
#include <pthread.h>
#include <sys/wait.h>

#include "target.h"

static pthread_barrier_t ready;

// Under mlbpf, each of a program's first calls waits for the tracer.
static void get_ready(void) {
  for (int i = 0; i < 1000; ++i) getppid();
  pthread_barrier_wait(&ready);
}

static void* do_fork(void* unused) {
  get_ready();
  step();
  if (fork() == 0) {
    say("the child ran\n");
    _exit(0);
  }
  return unused;
}

int main(int argc, char** argv) {
  if (argc < 2) return wait(NULL) < 0;
  pthread_t thread;
  pthread_barrier_init(&ready, NULL, 2);
  pthread_create(&thread, NULL, do_fork, NULL);
  get_ready();
  while (waitpid(-1, NULL, WNOHANG) < 0) usleep(1000);
  say("killing\n");
  if (strcmp(argv[1], "exec") == 0) execl(argv[0], argv[0], NULL);
  _exit(0);
}
