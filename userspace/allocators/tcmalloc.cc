// The tcmalloc of gperftools.
#include <vector>

#include "allocators/allocator.h"
#include "allocators/standard_functions.h"
#include "allocators/traced_function.h"
#include "bpf/abi.h"

namespace mlbpf {
namespace {

// Its tc_new and tc_delete forms are other names of the operators.
std::vector<TracedFunction> TcmallocFunctions() {
  return Each({"tc_malloc", "tc_malloc_skip_new_handler", "tc_valloc", "tc_pvalloc"}, {.size = 1}) +
         Each({"tc_calloc"}, {.size = 1, .count = 2}) + Each({"tc_memalign"}, {.size = 2}) +
         Each({"tc_posix_memalign"}, AlignedOut()) +
         Each({"tc_realloc"}, {.role = abi::kResize, .address = 1, .size = 2}) +
         Each({"tc_free", "tc_free_sized", "tc_cfree"},
              {.role = abi::kRelease, .address = 1, .family = kAnyFamily});
}

}  // namespace

Allocator Tcmalloc() {
  return {.name = "tcmalloc",
          .signature = {{"tc_malloc"}, {"tc_free"}},
          .functions = TcmallocFunctions(),
          .libc_overrides = LibcOverrides(),
          .library = "tcmalloc",
          .size_functions = {"tc_malloc_size", "tc_nallocx"}};
}

}  // namespace mlbpf
