// Walks the heap of musl 1.2.1 and later.
#pragma once

#include <memory>

#include "allocators/heap_memory.h"
#include "allocators/heap_walker.h"

namespace mlbpf {

std::unique_ptr<HeapWalker> FindMuslWalker(HeapMemory& memory);

}  // namespace mlbpf
