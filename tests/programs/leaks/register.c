// Only a register points to each block: in a thread that sleeps, and in two that never do.
#include <pthread.h>
#include <sys/syscall.h>

#include "leaks/case.h"

static int holding;

// No plain copy of the pointer outlives this call and the scrub after it.
static NOINLINE uintptr_t make_hidden(size_t size) { return ~(uintptr_t)calloc(1, size); }

static void* sleep_with_it(void* unused) {
  register uintptr_t hidden __asm__("r12") = make_hidden(121);
  scrub();
  __asm__ volatile("not %0; lock incl %1; 1: mov %2, %%eax; syscall; jmp 1b"
                   : "+r"(hidden), "+m"(holding)
                   : "i"(SYS_pause)
                   : "rax", "rcx", "r11");
  return unused;
}

static void* spin_with_it(void* unused) {
  uintptr_t hidden = make_hidden(122);
  scrub();
  __asm__ volatile("not %0; lock incl %1; 1: pause; jmp 1b" : "+r"(hidden), "+m"(holding));
  return unused;
}

static void* spin_with_it_in_a_vector(void* unused) {
  uintptr_t hidden = make_hidden(123);
  scrub();
  __asm__ volatile("not %0; movq %0, %%xmm9; xor %0, %0; lock incl %1; 1: pause; jmp 1b"
                   : "+r"(hidden), "+m"(holding)
                   :
                   : "xmm9");
  return unused;
}

static void run(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, sleep_with_it, NULL);
  pthread_create(&thread, NULL, spin_with_it, NULL);
  pthread_create(&thread, NULL, spin_with_it_in_a_vector, NULL);
  while (__atomic_load_n(&holding, __ATOMIC_SEQ_CST) < 3) usleep(1000);
}
