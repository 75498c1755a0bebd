// An operator new with memory of its own, which it never uses again.
#include <sys/mman.h>

#include <cstddef>

#include "target.h"

static char* g_area;
static size_t g_used;

FRAME void* operator new(size_t size) {
  if (g_area == nullptr) {
    g_area = static_cast<char*>(
        mmap(nullptr, 64 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  }
  const size_t start = g_used + 16;
  g_used = (start + size + 15) & -16;
  return g_area + start;
}

FRAME void operator delete(void* block) noexcept { drop(block); }
FRAME void operator delete(void* block, size_t) noexcept { drop(block); }
