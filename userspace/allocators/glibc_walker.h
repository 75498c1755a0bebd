// Walks the heaps of glibc 2.31 to 2.43: every arena, and the chunks that have mappings of their
// own.
#pragma once

#include <memory>

#include "allocators/heap_memory.h"
#include "allocators/heap_walker.h"

namespace mlbpf {

std::unique_ptr<HeapWalker> FindGlibcWalker(HeapMemory& memory);

}  // namespace mlbpf
