// A resource whose functions are C++ methods, one of them overloaded.
#include "heaps/visible.h"

namespace net {
struct Pool {
  API int* Acquire() { return &slots[used++]; }
  API int* Acquire(int skip) { return &slots[(used += skip)++]; }
  API void Release(int* slot) {}

  int slots[16];
  int used = 0;
};
}  // namespace net

int main() {
  net::Pool pool;
  pool.Release(pool.Acquire());
  pool.Release(pool.Acquire(2));
  pool.Acquire(1);
}
