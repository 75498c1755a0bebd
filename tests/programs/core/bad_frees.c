// Makes the mistake that argv[1] names. glibc aborts on each.
#include <pthread.h>
#include <sys/resource.h>

#include "target.h"

static _Alignas(16) char not_from_malloc[64];

FRAME char* open_job(void) {
  char* volatile job = calloc(1, 72);  // @open
  return job;
}

FRAME void* finish_job(void* job) {
  free(job);  // @finish
  return NULL;
}

FRAME void* cancel_job(void* job) {
  free(job);  // @cancel
  return NULL;
}

FRAME void grow_job(void* job) { keep(realloc(job, 1 << 20)); }

int main(int argc, char** argv) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  step();
  char* job = open_job();
  if (!strcmp(argv[1], "twice")) {
    finish_job(job);
    cancel_job(job);
  } else if (!strcmp(argv[1], "twice-across-threads")) {
    pthread_t thread;
    pthread_create(&thread, NULL, finish_job, job);
    pthread_join(thread, NULL);
    cancel_job(job);
  } else if (!strcmp(argv[1], "after-realloc")) {
    keep(open_job());
    grow_job(job);
    cancel_job(job);
  } else if (!strcmp(argv[1], "realloc-after-free")) {
    finish_job(job);
    grow_job(job);
  } else if (!strcmp(argv[1], "interior")) {
    cancel_job(job + 32);
  } else {
    keep(job);
    cancel_job(not_from_malloc + 32);
  }
  return 0;
}
