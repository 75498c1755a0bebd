// The functions that all allocators have in common.
#pragma once

#include <cstdint>
#include <vector>

#include "allocators/traced_function.h"
#include "bpf/abi.h"

namespace mlbpf {

inline constexpr uint8_t kAnyFamily = abi::kFamilyMalloc | abi::kFamilyNew | abi::kFamilyNewArray;
inline constexpr char kUsableSize[] = "malloc_usable_size";

// These are the shapes of strdup, realpath, posix_memalign, reallocf and reallocarr.
TracedFunction StringCopy(int char_size, int limit = 0);
TracedFunction RealPath();
TracedFunction AlignedOut();
TracedFunction ResizeOrFree();
TracedFunction ResizeInOut();

// The functions of the C library that another allocator may serve without calling its malloc.
std::vector<TracedFunction> LibcOverrides();

// Any allocator may have these.
std::vector<TracedFunction> StandardFunctions();

// Every operator new and delete, for a word size of 4 or 8. Those of the C++ runtime only wrap
// malloc and free; an allocator's may do the work themselves.
std::vector<TracedFunction> CxxOperators(int word_size, bool only_wrap);

}  // namespace mlbpf
