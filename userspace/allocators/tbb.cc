// oneTBB's scalable allocator, and its proxy library.
#include <vector>

#include "allocators/allocator.h"
#include "allocators/standard_functions.h"
#include "allocators/traced_function.h"
#include "bpf/abi.h"

namespace mlbpf {
namespace {

std::vector<TracedFunction> TbbFunctions() {
  return Each({"scalable_malloc", "scalable_aligned_malloc"}, {.size = 1}) +
         Each({"scalable_calloc"}, {.size = 1, .count = 2}) +
         Each({"scalable_posix_memalign"}, AlignedOut()) +
         Each({"scalable_realloc", "scalable_aligned_realloc", "__TBB_malloc_safer_realloc",
               "__TBB_malloc_safer_aligned_realloc"},
              {.role = abi::kResize, .address = 1, .size = 2}) +
         Each({"scalable_free", "scalable_aligned_free", "__TBB_malloc_safer_free"},
              {.role = abi::kRelease, .address = 1});
}

}  // namespace

Allocator Tbb() {
  return {.name = "tbb",
          .signature = {{"scalable_malloc", "__TBB_malloc_proxy"}},
          .functions = TbbFunctions(),
          .libc_overrides = LibcOverrides(),
          .library = "tbbmalloc",
          .size_functions = {"scalable_msize"}};
}

}  // namespace mlbpf
