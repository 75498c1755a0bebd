// Leaks for suppression rules to tell apart. Each has a size of its own.
#include <new>

#include "target.h"

namespace billing {

struct Invoice {
  char text[104];
};

FRAME void Draft(int) { drop(new Invoice); }
FRAME void Draft(const char*) { drop(new char[105]); }

[[gnu::always_inline]] inline void Stamp() { drop(malloc(106)); }

FRAME void CloseMonth() {
  Draft(1);
  Draft("one");
  Stamp();
  drop(nullptr);
}

}  // namespace billing

extern "C" {

FRAME void by_malloc() {
  drop(malloc(101));  // @malloc
}
FRAME void by_calloc() { drop(calloc(1, 102)); }
FRAME void by_strdup() { drop(strdup("seventeen letters")); }
FRAME void by_realloc() { drop(realloc(malloc(1), 103)); }
FRAME void from_null() { drop(realloc(nullptr, 115)); }

FRAME void by_memalign() {
  void* volatile block = nullptr;
  drop(reinterpret_cast<void*>(posix_memalign(const_cast<void**>(&block), 64, 107)));
  block = nullptr;
}

FRAME void* make_part() {
  void* part = malloc(109);
  drop(part);
  return part;
}

FRAME void lose_whole() {
  void** whole = static_cast<void**>(malloc(108));
  *whole = make_part();
  drop(whole);
}

// One site, of which one block is definitely lost and one possibly.
FRAME void mixed() {
  for (volatile int i = 0; i < 2; i = i + 1) {
    char* block = static_cast<char*>(malloc(110 + i));
    keep(i == 0 ? nullptr : block + 16);
  }
}

FRAME void still_held() { keep(malloc(112)); }

FRAME void descend(int levels) {
  if (levels == 0) return drop(malloc(113));
  descend(levels - 1);
  drop(nullptr);
}

// Without this, a stale word on the stack could hold a block for one tool and not for the other.
FRAME void wipe_stack() {
  volatile char bytes[8192];
  for (volatile char& byte : bytes) byte = 0;
}

}  // extern "C"

int main() {
  by_malloc();
  by_calloc();
  by_strdup();
  by_realloc();
  by_memalign();
  from_null();
  billing::CloseMonth();
  lose_whole();
  mixed();
  still_held();
  descend(20);
  keep(malloc(114));
  wipe_stack();
}
