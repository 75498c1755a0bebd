// Every form of new is refused, by an exception or by null. Later blocks must still count.
#include <cstdint>
#include <cstdio>
#include <new>

#include "allocators/fates.h"

extern "C" SITE void* after_88() { return made(operator new(88)); }

int main() {
  constexpr std::align_val_t kAligned{64};
  volatile size_t huge = PTRDIFF_MAX - 4096;
  int refusals = 0;
  for (int form = 0; form < 8; ++form) {
    try {
      void* block = form == 0   ? operator new(huge)
                    : form == 1 ? operator new[](huge)
                    : form == 2 ? operator new(huge, kAligned)
                    : form == 3 ? operator new[](huge, kAligned)
                    : form == 4 ? operator new(huge, std::nothrow)
                    : form == 5 ? operator new[](huge, std::nothrow)
                    : form == 6 ? operator new(huge, kAligned, std::nothrow)
                                :
                                operator new[](huge, kAligned, std::nothrow);
      refusals += block == nullptr;
    } catch (const std::bad_alloc&) {
      ++refusals;
    }
  }
  exercise(after_88, [](void* p) { operator delete(p); });
  printf("%d refusals\n", refusals);
  scrub_stack();
}
