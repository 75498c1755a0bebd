// Threads end in each way. Only those of forget_threads keep their stacks.
#include <fcntl.h>
#include <pthread.h>

#include "target.h"

static void* work(void* result) { return result; }

static void* sleep_on(void* unused) {
  for (;;) pause();
}

FRAME static void forget_threads(void) {
  for (int i = 0; i < 20; ++i) {
    pthread_t thread;
    // The result is still there for whoever joins it.
    pthread_create(&thread, NULL, work, malloc(33));
    drop(&thread);
  }
}

// The forgotten threads take over these stacks.
FRAME static void join_threads(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, work, NULL);
  pthread_detach(threads[0]);
  for (int i = 1; i < 4; ++i) pthread_join(threads[i], NULL);
}

int main(int argc, char** argv) {
  if (argc > 1) step();
  pthread_t sleeper;
  pthread_create(&sleeper, NULL, sleep_on, NULL);
  join_threads();
  forget_threads();
  join_threads();
  for (int threads = 0; threads != 2; usleep(1000)) {
    char status[4096] = {0};
    const int file = open("/proc/self/status", O_RDONLY);
    if (read(file, status, sizeof status - 1) > 0) threads = atoi(strstr(status, "Threads:") + 8);
    close(file);
  }
  if (argc > 1) step();
  return 0;
}
