// An allocator like glibc's before 2.34, whose malloc jumps through a variable. The first hook sets
// it up and serves the call itself. The second is the program's, and passes the call on.
#include "target.h"

static char arena[1 << 16] __attribute__((aligned(16)));
static size_t used;
static int passed_on;

static inline void* take(size_t size) {
  used += (size + 15) & ~(size_t)15;
  return arena + sizeof arena - used;
}

static void* set_up(size_t size);
void* (*volatile __malloc_hook)(size_t) = set_up;

FRAME static void* set_up(size_t size) {
  __malloc_hook = NULL;
  return take(size);
}

FRAME void* malloc(size_t size) {
  void* (*hook)(size_t) = __malloc_hook;
  return hook ? hook(size) : take(size);
}

FRAME void free(void* block) { __asm__ volatile("nop"); }

// These make it pass for glibc.
void* __libc_malloc(size_t size) __attribute__((alias("malloc"), copy(malloc)));
FRAME int malloc_info(int options, void* file) { return 0; }

FRAME static void* count_and_pass_on(size_t size) {
  __malloc_hook = NULL;
  void* block = malloc(size);
  __malloc_hook = count_and_pass_on;
  ++passed_on;
  return block;
}

FRAME static void* jump_back(size_t size) {
  __malloc_hook = NULL;
  return malloc(size);
}

FRAME void first_call(void) { keep(malloc(11)); }
FRAME void hooked_call(void) { keep(malloc(12)); }
FRAME void rerouted_call(void) { keep(malloc(13)); }

int main(void) {
  first_call();
  __malloc_hook = count_and_pass_on;
  hooked_call();
  __malloc_hook = jump_back;
  rerouted_call();
  return passed_on != 1;
}
