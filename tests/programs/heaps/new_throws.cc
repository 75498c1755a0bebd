// Every form of new fails, and then the same lines succeed.
#include <cstdio>
#include <initializer_list>
#include <new>

#include "heaps/visible.h"

void* volatile kept[4];

API void allocate(size_t size) {
  for (int form = 0; form < 3; ++form) {
    try {
      if (form == 0) kept[0] = operator new(size);
      if (form == 1) kept[1] = operator new[](size);
      if (form == 2) kept[2] = operator new (size, std::align_val_t{64});
    } catch (const std::bad_alloc&) {
      std::puts("caught");
    }
  }
  kept[3] = operator new(size, std::nothrow);
}

int main() {
  for (const size_t size : {size_t{1} << 60, size_t{333}}) allocate(size);
}
