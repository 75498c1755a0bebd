// The C functions, and every form of new with every form of delete.
#include <new>

#include "allocators/c_sites.h"

constexpr std::align_val_t kAligned{64};

extern "C" {
SITE void* new_201() { return made(operator new(201)); }
SITE void* new_202() { return made(operator new(202)); }
SITE void* new_nothrow_203() { return made(operator new(203, std::nothrow)); }
SITE void* new_aligned_204() { return made(operator new(204, kAligned)); }
SITE void* new_aligned_205() { return made(operator new(205, kAligned)); }
SITE void* new_aligned_nothrow_206() { return made(operator new(206, kAligned, std::nothrow)); }
SITE void* array_211() { return made(operator new[](211)); }
SITE void* array_212() { return made(operator new[](212)); }
SITE void* array_nothrow_213() { return made(operator new[](213, std::nothrow)); }
SITE void* array_aligned_214() { return made(operator new[](214, kAligned)); }
SITE void* array_aligned_215() { return made(operator new[](215, kAligned)); }
SITE void* array_aligned_nothrow_216() { return made(operator new[](216, kAligned, std::nothrow)); }
}

int main() {
  exercise_c_sites();
  exercise(new_201, [](void* p) { operator delete(p); });
  exercise(new_202, [](void* p) { operator delete(p, 202); });
  exercise(new_nothrow_203, [](void* p) { operator delete(p, std::nothrow); });
  exercise(new_aligned_204, [](void* p) { operator delete(p, kAligned); });
  exercise(new_aligned_205, [](void* p) { operator delete(p, 205, kAligned); });
  exercise(new_aligned_nothrow_206, [](void* p) { operator delete(p, kAligned, std::nothrow); });
  exercise(array_211, [](void* p) { operator delete[](p); });
  exercise(array_212, [](void* p) { operator delete[](p, 212); });
  exercise(array_nothrow_213, [](void* p) { operator delete[](p, std::nothrow); });
  exercise(array_aligned_214, [](void* p) { operator delete[](p, kAligned); });
  exercise(array_aligned_215, [](void* p) { operator delete[](p, 215, kAligned); });
  exercise(array_aligned_nothrow_216,
           [](void* p) { operator delete[](p, kAligned, std::nothrow); });
  scrub_stack();
}
