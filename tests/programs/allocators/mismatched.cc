// Releases a block of each family with the function of each family: six of nine are wrong.
#include <cstdlib>
#include <initializer_list>
#include <new>

#include "allocators/fates.h"

extern "C" {
SITE void* by_malloc() { return made(malloc(40)); }
SITE void* by_new() { return made(operator new(40)); }
SITE void* by_array() { return made(operator new[](40)); }

SITE void to_malloc(void* block) { free(block), made(nullptr); }
SITE void to_new(void* block) { operator delete(block, 40), made(nullptr); }
SITE void to_array(void* block) { operator delete[](block), made(nullptr); }
}

int main() {
  for (const auto make : {by_malloc, by_new, by_array}) {
    for (const auto release : {to_malloc, to_new, to_array}) release(make());
  }
}
