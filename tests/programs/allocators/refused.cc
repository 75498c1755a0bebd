// Every form of new is refused, by an exception or by null. Later blocks must still count.
#include <cstdint>
#include <cstdio>
#include <new>

#include "allocators/fates.h"

extern "C" SITE void* after_88() { return filled(operator new(88), 88); }

// With an argument, only the forms that do not throw are tried.
int main(int argc, char**) {
  constexpr std::align_val_t kAligned{64};
  volatile size_t huge = SIZE_MAX - (1 << 20);
  int refusals = 0;
  for (int form = argc > 1 ? 4 : 0; form < 8; ++form) {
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
