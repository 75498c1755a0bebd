// The C functions, and every form of new with every form of delete.
#include <new>

#include "allocators/c_sites.h"

constexpr std::align_val_t kAligned{64};

extern "C" {
SITE void* new_201() { return filled(operator new(201), 201); }
SITE void* new_202() { return filled(operator new(202), 202); }
SITE void* new_nothrow_203() { return filled(operator new(203, std::nothrow), 203); }
SITE void* new_aligned_204() { return filled(operator new(204, kAligned), 204); }
SITE void* new_aligned_205() { return filled(operator new(205, kAligned), 205); }
SITE void* new_aligned_nothrow_206() {
  return filled(operator new(206, kAligned, std::nothrow), 206);
}
SITE void* array_211() { return filled(operator new[](211), 211); }
SITE void* array_212() { return filled(operator new[](212), 212); }
SITE void* array_nothrow_213() { return filled(operator new[](213, std::nothrow), 213); }
SITE void* array_aligned_214() { return filled(operator new[](214, kAligned), 214); }
SITE void* array_aligned_215() { return filled(operator new[](215, kAligned), 215); }
SITE void* array_aligned_nothrow_216() {
  return filled(operator new[](216, kAligned, std::nothrow), 216);
}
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
