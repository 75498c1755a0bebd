// last_block WHERE [ENDING]: loses a block of 77 bytes, and leaves its address where it is dead.
#include <pthread.h>
#include <semaphore.h>

#include "target.h"

static sem_t has_lost;

FRAME static void lose_in_every_slot(void) {
  void* volatile slots[96];
  slots[0] = malloc(77);
  for (int i = 1; i < 96; ++i) slots[i] = slots[0];
}

static void* ignore(void* argument) { return NULL; }
static void* give_result(void* unused) { return malloc(77); }

static void* lose_and_end(void* unused) {
  lose_in_every_slot();
  sem_post(&has_lost);
  return NULL;
}

static void* lose_and_sleep(void* unused) {
  lose_in_every_slot();
  sem_post(&has_lost);
  for (;;) sleep(100);
}

static void* outlive(void* main_thread) {
  pthread_join((pthread_t)main_thread, NULL);
  return NULL;
}

// Several stacks lie side by side, and the one in the middle is that of `work`.
FRAME static void run_among_others(void* (*work)(void*), int gets_block) {
  pthread_t threads[3];
  pthread_create(&threads[0], NULL, ignore, NULL);
  pthread_create(&threads[1], NULL, work, gets_block ? malloc(77) : NULL);
  pthread_create(&threads[2], NULL, ignore, NULL);
  for (int i = 0; i < 3; ++i) pthread_join(threads[i], NULL);
}

FRAME static void start_detached(void* (*work)(void*), void* argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, argument);
  pthread_detach(thread);
}

int main(int argc, char** argv) {
  sem_init(&has_lost, 0, 0);
  if (MODE("slots")) lose_in_every_slot();
  if (MODE("argument")) run_among_others(ignore, 1);
  if (MODE("result")) run_among_others(give_result, 0);
  if (MODE("ended_thread")) run_among_others(lose_and_end, 0);
  if (MODE("sleeping_thread")) {
    start_detached(lose_and_sleep, NULL);
    sem_wait(&has_lost);
    usleep(200000);
  }
  if (MODE("main_thread")) {
    start_detached(outlive, (void*)pthread_self());
    lose_in_every_slot();
    pthread_exit(NULL);
  }
  const char* ending = argc > 2 ? argv[2] : "";
  if (strcmp(ending, "exit") == 0) exit(0);
  if (strcmp(ending, "_exit") == 0) _exit(0);
  if (strcmp(ending, "quick_exit") == 0) quick_exit(0);
  if (strcmp(ending, "abort") == 0) abort();
  return 0;
}
