// Keeps one block, loses another, and ends in the way that its argument names.
#define OWN_MAIN
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "leaks/case.h"

void* g_kept;
static volatile int main_is_busy;

static NOINLINE void allocate(void) {
  g_kept = calloc(1, 311);
  lose_control();
}

static void* exit_later(void* main_thread) {
  if (main_thread) pthread_join(*(pthread_t*)main_thread, NULL);
  while (main_is_busy) usleep(1000);
  exit(0);
}

int main(int argc, char** argv) {
  const char* how = argc > 1 ? argv[1] : "return";
  if (strcmp(how, "fork") == 0 && fork() != 0) return wait(NULL) < 0;
  allocate();
  scrub();
  static pthread_t self, other;
  self = pthread_self();
  if (strcmp(how, "_exit") == 0) _exit(0);
  if (strcmp(how, "abort") == 0) abort();
  if (strcmp(how, "segv") == 0) *(volatile int*)g_kept = *(volatile int*)(uintptr_t)argc;
  if (strcmp(how, "term") == 0) raise(SIGTERM);
  if (strcmp(how, "other_thread") == 0) {
    // Inside pthread_create, the stack holds glibc's pointer to the end of the lost block.
    main_is_busy = 1;
    pthread_create(&other, NULL, exit_later, NULL);
    scrub();
    main_is_busy = 0;
    for (;;) pause();
  }
  if (strcmp(how, "main_first") == 0) {
    pthread_create(&other, NULL, exit_later, &self);
    pthread_exit(NULL);
  }
  return 0;
}
