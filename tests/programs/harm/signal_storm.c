// One thread allocates while another showers it with two signals, whose handlers run on an
// alternate stack above its own, allocate, map memory and may interrupt each other.
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "target.h"

enum { kStackBytes = 1 << 18, kRounds = 500 };

static char* stacks;
static sem_t answered;
static volatile int done;
static long pairs;

// A resource, one of whose close functions passes its handle on to the other.
FRAME void* open_handle(void* block) { return block; }
FRAME void drop_handle(void* handle) { __asm__ volatile("nop"); }
FRAME void close_handle(void* handle) {
  drop_handle(handle);
  __asm__ volatile("nop");
}

FRAME void churn(size_t size) {
  void* volatile block = malloc(size);
  close_handle(open_handle(block));
  free(block);
}

FRAME void on_first(int signal) {
  churn(200);
  munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  sem_post(&answered);
}

FRAME void on_second(int signal) {
  churn(400);
  sem_post(&answered);
}

FRAME void* interrupted_thread(void* unused) {
  sigaltstack(&(stack_t){.ss_sp = stacks + kStackBytes, .ss_size = kStackBytes}, NULL);
  churn(200);  // From here on the handlers are served by the thread's cache, without a lock.
  churn(400);
  sem_post(&answered);
  for (; !done; ++pairs) churn(pairs % 2 ? 24 : 5000);
  return NULL;
}

int main(void) {
  stacks = mmap(NULL, 2 * kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_first, .sa_flags = SA_ONSTACK}, NULL);
  sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_second, .sa_flags = SA_ONSTACK}, NULL);
  sem_init(&answered, 0, 0);
  step();

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stacks, kStackBytes);
  pthread_t thread;
  pthread_create(&thread, &attributes, interrupted_thread, NULL);
  sem_wait(&answered);
  for (int round = 0; round < kRounds; ++round) {
    pthread_kill(thread, SIGUSR1);
    pthread_kill(thread, SIGUSR2);
    sem_wait(&answered);
    sem_wait(&answered);
  }
  done = 1;
  pthread_join(thread, NULL);
  fprintf(stderr, "counted %ld pairs\n", pairs + 2 + 2 * kRounds);
  step();
  return 0;
}
