// Walks the heap of jemalloc 5 in a 64-bit process.
#pragma once

#include <memory>

#include "allocators/heap_memory.h"
#include "allocators/heap_walker.h"

namespace mlbpf {

std::unique_ptr<HeapWalker> FindJemallocWalker(HeapMemory& memory);

}  // namespace mlbpf
