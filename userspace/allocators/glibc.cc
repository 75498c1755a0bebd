// The malloc of glibc.
#include "allocators/allocator.h"
#include "allocators/glibc_walker.h"
#include "allocators/standard_functions.h"
#include "model/snapshot.h"

namespace mlbpf {

Allocator Glibc() {
  return {.name = kGlibcAllocator,
          .signature = {{"malloc"}, {"free"}, {"__libc_malloc"}, {"malloc_info", "__malloc_info"}},
          // They are in use up to glibc 2.33.
          .hooks = {"__malloc_hook", "__realloc_hook", "__memalign_hook"},
          .frees_again = true,
          .glibc_chunks = true,
          .internal_symbol = "_int_malloc",
          .size_functions = {kUsableSize},
          .find_walker = FindGlibcWalker};
}

}  // namespace mlbpf
