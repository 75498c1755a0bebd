// Recognises the memory in which jemalloc keeps pointers to blocks that it has handed out. That is
// no root, also where the rest of the allocator's memory must be one.
#pragma once

#include <cstdint>

#include "model/memory_reader.h"

namespace mlbpf {

// The records that the page at `page` begins, given its first word. Mostly there are none.
AddressRange FindJemallocRecords(MemoryReader& memory, uint64_t page, uint64_t first_word,
                                 int word_size);

}  // namespace mlbpf
