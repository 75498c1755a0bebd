#include "allocators/allocator.h"

#include <algorithm>

namespace mlbpf {

// Each of these is in the file of its name.
Allocator Jemalloc();
Allocator Tcmalloc();
Allocator Mimalloc();
Allocator Tbb();
Allocator Scudo();
Allocator Glibc();
Allocator Musl();
Allocator CustomAllocator();

const std::vector<Allocator>& Allocators() {
  static const std::vector<Allocator> kAllocators = {
      Jemalloc(), Tcmalloc(), Mimalloc(), Tbb(), Scudo(), Glibc(), Musl(), CustomAllocator()};
  return kAllocators;
}

const Allocator& AllocatorNamed(const std::string& name) {
  return *std::ranges::find(Allocators(), name, &Allocator::name);
}

}  // namespace mlbpf
