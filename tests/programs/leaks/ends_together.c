// Loses a block, and ends while its tracer is stopped and has yet to see another thread end. That
// thread gets little processor time, so it outlives the main thread and never stops again.
// argv[1] says how the process ends: "exit" or "kill".
#define OWN_MAIN
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>

#include "leaks/case.h"

static pthread_barrier_t ready;
static volatile int thread_stat = -1;

static void spin(clockid_t clock, long nanos) {
  struct timespec start, now;
  clock_gettime(clock, &start);
  do clock_gettime(clock, &now);
  while ((now.tv_sec - start.tv_sec) * 1000000000L + now.tv_nsec - start.tv_nsec < nanos);
}

// Under mlbpf, each of a program's first calls waits for the tracer.
static void get_ready(void) {
  for (int i = 0; i < 1000; ++i) getppid();
  pthread_barrier_wait(&ready);
}

static void* end_alone(void* unused) {
  thread_stat = open("/proc/thread-self/stat", O_RDONLY);
  get_ready();
  say("step\n");
  await_line();
  sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
  spin(CLOCK_THREAD_CPUTIME_ID, 1000000);
  syscall(SYS_exit, 0);
  return unused;
}

static int thread_has_stopped(void) {
  char text[256] = "";
  return pread(thread_stat, text, sizeof text - 1, 0) > 0 && strstr(text, ") t ") != NULL;
}

int main(int argc, char** argv) {
  cpu_set_t one = {0};
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  int until_the_end[2];
  if (pipe2(until_the_end, O_NONBLOCK) != 0) abort();
  if (fork() == 0) {
    close(until_the_end[1]);
    while (read(until_the_end[0], &one, 1) != 0) continue;
    _exit(0);
  }
  lose_control();
  scrub();
  pthread_t thread;
  pthread_barrier_init(&ready, NULL, 2);
  pthread_create(&thread, NULL, end_alone, NULL);
  get_ready();
  while (!thread_has_stopped()) usleep(1000);
  scrub();
  say("ending\n");
  if (argc > 1 && strcmp(argv[1], "kill") == 0) kill(getpid(), SIGKILL);
  _exit(0);
}
