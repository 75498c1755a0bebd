// Blocks that glibc and libstdc++ hold only by pointers into their middle.
#include <pthread.h>
#include <signal.h>

#include <ext/pool_allocator.h>

#include "leaks/case.h"

alignas(4096) static char g_stack[256 << 10];

static void run() {
  __gnu_cxx::__pool_alloc<long> pool;
  keep(pool.allocate(1));

  // The TLS vector stays until the thread is joined, which it never is.
  static pid_t id;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, g_stack, sizeof g_stack);
  pthread_t thread;
  pthread_create(
      &thread, &attributes,
      [](void* unused) {
        __atomic_store_n(&id, gettid(), __ATOMIC_SEQ_CST);
        return unused;
      },
      nullptr);
  while (!__atomic_load_n(&id, __ATOMIC_SEQ_CST) || tgkill(getpid(), id, 0) == 0) usleep(1000);
}
