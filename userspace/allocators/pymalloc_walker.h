// CPython's allocator for small objects. It has no function that could be probed, so it is only
// walked.
#pragma once

#include <cstdint>
#include <memory>

#include "allocators/heap_walker.h"

namespace mlbpf {

inline constexpr char kPymalloc[] = "pymalloc";
inline constexpr uint64_t kLargestPymallocBlock = 512;

// It is for a 64-bit CPython from 3.10 on.
std::unique_ptr<HeapWalker> MakePymallocWalker();

}  // namespace mlbpf
