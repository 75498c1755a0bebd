// jemalloc 5.
#include <cstdint>
#include <optional>
#include <vector>

#include "allocators/allocator.h"
#include "allocators/jemalloc_extents.h"
#include "allocators/jemalloc_walker.h"
#include "allocators/standard_functions.h"
#include "allocators/traced_function.h"
#include "base/address_range.h"
#include "bpf/abi.h"
#include "target/memory_reader.h"

namespace mlbpf {
namespace {

std::vector<TracedFunction> JemallocFunctions() {
  return {
      {.name = "mallocx", .role = abi::kAllocate, .size = 1, .calls = 0.3},
      {.name = "rallocx", .role = abi::kResize, .address = 1, .size = 2},
      {.name = "xallocx",
       .role = abi::kResize,
       .address = 1,
       .size = 2,
       .flags = abi::kResultIsSize},
      {.name = "dallocx", .role = abi::kRelease, .address = 1},
      {.name = "sdallocx", .role = abi::kRelease, .address = 1},
  };
}

// A thread's cache in jemalloc 5.3 holds nothing but pointers between two marks.
AddressRange FindThreadCache(MemoryReader& memory, uint64_t start, uint64_t first_word,
                             int word_size) {
  constexpr uint64_t kMostSlots = 16384;
  const int unused_bits = 64 - 8 * word_size;
  if (first_word != 0x7a7a7a7a7a7a7a7aULL >> unused_bits) return {};
  for (uint64_t slot = 1; slot < kMostSlots; ++slot) {
    const std::optional<uint64_t> word = memory.ReadWord(start + slot * word_size, word_size);
    if (word == 0xa7a7a7a7a7a7a7a7ULL >> unused_bits) return {start, start + slot * word_size};
    if (!word || *word % word_size != 0 || *word >> 48 != 0) break;
  }
  return {};
}

// jemalloc keeps pointers to blocks that it has handed out.
AddressRange FindJemallocRecords(MemoryReader& memory, uint64_t page, uint64_t first_word,
                                 int word_size) {
  const AddressRange cache = FindThreadCache(memory, page, first_word, word_size);
  return cache.size() != 0 ? cache : FindBaseBlock(memory, page, first_word, word_size);
}

}  // namespace

Allocator Jemalloc() {
  return {.name = "jemalloc",
          .signature = {{"mallocx", "malloc_message"}, {"dallocx", "sdallocx", "free", "malloc"}},
          .functions = JemallocFunctions(),
          .libc_overrides = LibcOverrides(),
          .mappers = {"pages_map", "pages_commit", "pages_commit_impl", "pages_decommit",
                      "pages_purge_forced", "extent_alloc_dss"},
          .library = "jemalloc",
          .prefixable = true,
          .size_functions = {"nallocx", "sallocx"},
          .find_records = FindJemallocRecords,
          .find_walker = FindJemallocWalker};
}

}  // namespace mlbpf
