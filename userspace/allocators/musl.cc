// The malloc of musl.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "allocators/allocator.h"
#include "allocators/musl_walker.h"
#include "base/address_range.h"
#include "symbolizer/elf/elf_reader.h"
#include "target/code_map.h"

namespace mlbpf {
namespace {

// The loader gives the allocator the rest of the pages that hold each file's data.
std::vector<AddressRange> FindDonatedMemory(const CodeMap& modules) {
  constexpr uint64_t kPage = 4096;
  std::vector<AddressRange> gaps;
  for (const LoadedCode& loaded : modules.code()) {
    if (loaded.file == nullptr) continue;
    const std::vector<LoadSegment>& segments = loaded.file->summary().segments;
    for (const LoadSegment& segment : segments) {
      if (!segment.writable) continue;
      const AddressRange data = loaded.InMemory(segment);
      for (const AddressRange gap : {AddressRange{data.start & -kPage, data.start},
                                     {data.end, (data.end + kPage - 1) & -kPage}}) {
        const auto is_in_gap = [&](const LoadSegment& other) {
          return loaded.InMemory(other).Overlaps(gap);
        };
        if (std::ranges::none_of(segments, is_in_gap)) gaps.push_back(gap);
      }
    }
  }
  return gaps;
}

}  // namespace

Allocator Musl() {
  return {.name = "musl",
          .signature = {{"malloc"}, {"_dl_debug_addr", "__libc_malloc_impl"}},
          .follow_jump = true,
          .find_donated_memory = FindDonatedMemory,
          .find_walker = FindMuslWalker};
}

}  // namespace mlbpf
