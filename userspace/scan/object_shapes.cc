#include "scan/object_shapes.h"

#include <algorithm>

namespace mlbpf {
namespace {

// Each costs a system call, and a heap of pointers into a mapped file would ask without end.
constexpr size_t kMaxVtables = 1 << 16;

}  // namespace

bool ObjectShapes::IsVtable(uint64_t word, uint64_t offset) {
  if ((word & (word_size_ - 1)) != 0) return false;
  const auto range = std::ranges::upper_bound(constants_, word, {}, &AddressRange::end);
  if (range == constants_.end() || !range->Contains(word)) return false;
  auto known = offsets_to_top_.find(word);
  if (known == offsets_to_top_.end()) {
    if (offsets_to_top_.size() == kMaxVtables) return false;
    // The Itanium ABI puts the distance back to the whole object two words before the functions.
    known =
        offsets_to_top_.emplace(word, memory_.ReadWord(word - 2 * word_size_, word_size_)).first;
  }
  return known->second && static_cast<uint32_t>(*known->second + offset) == 0;
}

}  // namespace mlbpf
