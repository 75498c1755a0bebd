// A healthy program whose threads never stop moving the only pointers to blocks between lists,
// slots, their stacks and their registers. After a line of input it makes its blocks and loses ten.
// It aborts if a call is ever interrupted.
#define OWN_MAIN
#include <pthread.h>
#include <sys/epoll.h>

#include "leaks/case.h"

enum { kThreads = 3, kLists = 8, kNodes = 4000, kSlots = 512, kSlotStride = 512, kHand = 16 };

struct node {
  struct node* next;
  void* payload;
};

static struct {
  pthread_mutex_t lock;
  struct node* head;
} lists[kLists];

// A page apart, so that a pointer has time to cross from unread memory to read. The blocks in them
// never change, so only a pointer can clear them.
static void** slots;

static NOINLINE void* make_payload(void) { return calloc(1, 48); }
static NOINLINE void plant_leak(void) { keep(calloc(1, 777)); }

static void push(unsigned list, struct node* node) {
  pthread_mutex_lock(&lists[list].lock);
  node->next = lists[list].head;
  lists[list].head = node;
  pthread_mutex_unlock(&lists[list].lock);
}

static struct node* take_all(unsigned list) {
  pthread_mutex_lock(&lists[list].lock);
  struct node* head = lists[list].head;
  lists[list].head = NULL;
  pthread_mutex_unlock(&lists[list].lock);
  return head;
}

static void* trade(void* held, unsigned* seed) {
  return __atomic_exchange_n(&slots[rand_r(seed) % kSlots * kSlotStride], held, __ATOMIC_SEQ_CST);
}

static void* juggle(void* number) {
  unsigned seed = (uintptr_t)number;
  void* volatile hand[kHand] = {0};
  for (void* held = NULL;;) {
    for (struct node *node = take_all(rand_r(&seed) % kLists), *next; node; node = next) {
      next = node->next;
      held = trade(held, &seed);
      held = __atomic_exchange_n(&hand[rand_r(&seed) % kHand], held, __ATOMIC_RELAXED);
      if (rand_r(&seed) % 8 == 0)
        held = __atomic_exchange_n(&node->payload, held, __ATOMIC_RELAXED);
      push(rand_r(&seed) % kLists, node);
    }
    if (held && rand_r(&seed) % 4 == 0) {
      free(held);
      held = make_payload();
    }
  }
  return NULL;
}

static NOINLINE void make_blocks(void) {
  slots = calloc(kSlots * kSlotStride, sizeof *slots);
  for (int i = 0; i < kSlots; ++i) slots[i * kSlotStride] = make_payload();
  for (int i = 0; i < kNodes; ++i) {
    struct node* node = malloc(sizeof *node);
    node->payload = make_payload();
    push(i % kLists, node);
  }
  for (volatile int i = 0; i < 10; ++i) plant_leak();
}

int main(void) {
  say("ready\n");
  await_line();
  make_blocks();
  scrub();
  pthread_t thread;
  for (uintptr_t i = 1; i <= kThreads; ++i) pthread_create(&thread, NULL, juggle, (void*)i);
  say("done\n");

  // epoll_wait fails with EINTR after any stop, even one without a handler.
  const int poller = epoll_create1(0);
  struct epoll_event event = {EPOLLIN};
  if (epoll_ctl(poller, EPOLL_CTL_ADD, STDIN_FILENO, &event) != 0) abort();
  if (epoll_wait(poller, &event, 1, -1) != 1) abort();
  return 0;
}
