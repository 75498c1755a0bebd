// A core lacks the memory that its program marked MADV_DONTDUMP, and does not say so. The kernel
// lists such a mapping without contents, and gcore leaves it out. The program's own pointer to it
// is the one sign.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "allocators/heap_walker.h"
#include "inventory/loaded_files.h"
#include "scan/roots.h"
#include "target/memory_areas.h"

namespace mlbpf {

// Whether a block or a global in this piece of a core points to the start of such memory.
bool PointsToOmittedMemory(const Region& region, uint64_t address, absl::Span<const uint8_t> bytes,
                           absl::Span<const HeapSpan> spans, const std::vector<MemoryArea>& areas,
                           const LoadedFiles& files, int word_size);

}  // namespace mlbpf
