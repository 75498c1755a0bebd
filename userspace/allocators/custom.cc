// Any other allocator that has the standard functions.
#include "allocators/allocator.h"
#include "allocators/standard_functions.h"

namespace mlbpf {

Allocator CustomAllocator() {
  return {.name = "custom",
          .signature = {{"malloc"}, {"free"}},
          .libc_overrides = LibcOverrides(),
          .is_generic = true};
}

}  // namespace mlbpf
