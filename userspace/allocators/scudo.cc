// LLVM's hardened allocator.
#include "allocators/allocator.h"
#include "allocators/standard_functions.h"

namespace mlbpf {

Allocator Scudo() {
  return {.name = "scudo",
          .signature = {{"__scudo_print_stats"}, {"malloc"}},
          .libc_overrides = LibcOverrides(),
          .library = "scudo"};
}

}  // namespace mlbpf
