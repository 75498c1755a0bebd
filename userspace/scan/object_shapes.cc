#include "scan/object_shapes.h"

#include <algorithm>
#include <bit>

namespace mlbpf {
namespace {

// Each costs a system call, and a heap of pointers into a mapped file would ask without end.
constexpr size_t kMaxVtables = 1 << 16;
// So does a look at a hash table. A site whose blocks only have the size of one is soon left alone.
constexpr int kMostTableMismatches = 8;

// A control byte is 0xff for an empty bucket, 0x80 for a deleted one, or else seven bits of a hash.
bool AreControlBytes(uint32_t bytes) {
  for (uint32_t rest = bytes; rest != 0; rest >>= 8) {
    if ((rest & 0xff) > 0x80 && (rest & 0xff) != 0xff) return false;
  }
  return bytes == UINT32_MAX || bytes != std::rotl(bytes, 8);
}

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

// Behind its buckets, a table has a control byte for each, and then a copy of the first group of
// those. A group is what the processor compares at once.
bool ObjectShapes::IsHashTable(const Block& block, uint64_t offset) {
  for (const uint64_t group : {uint64_t{16}, word_size_}) {
    const uint64_t buckets = block.size - offset - group;
    if (offset + group + 4 > block.size || offset % group != 0 || !std::has_single_bit(buckets) ||
        offset % buckets != 0)
      continue;
    int& mismatches = table_mismatches_[block.site];
    if (mismatches >= kMostTableMismatches) return false;
    const uint64_t start = block.address + offset;
    const std::optional<uint64_t> first = memory_.ReadWord(start, 4);
    if (first && AreControlBytes(*first) &&
        first == memory_.ReadWord(start + std::max(buckets, group), 4)) {
      mismatches = 0;
      return true;
    }
    ++mismatches;
  }
  return false;
}

// The elements of a repeated field follow an arena's address, which is null on the heap. Its size
// and capacity stand before the pointer. The pointer to a std::string has a tag in its low bits.
bool ObjectShapes::IsProtobufField(const Block& block, uint64_t offset, uint64_t holder) {
  constexpr uint64_t kStringTag = 2;
  const bool may_be_string = offset == kStringTag && block.size == 2 * word_size_ + 16;
  if (!may_be_string && offset != word_size_) return false;
  int& mismatches = field_mismatches_[block.site];
  if (mismatches >= kMostTableMismatches) return false;
  const auto word = [&](uint64_t position) {
    return memory_.ReadWord(block.address + position * word_size_, word_size_).value_or(1);
  };
  bool fits = false;
  if (may_be_string) {
    const bool is_short = word(0) == block.address + 2 * word_size_;
    fits = is_short ? word(1) < 16
                    : word(2) >= 16 && word(1) <= word(2) && word(2) <= INT32_MAX &&
                          memory_.ReadWord(word(0) + word(1), 1) == 0;
  } else {
    const uint64_t capacity = memory_.ReadWord(holder - 4, 4).value_or(0);
    const uint64_t bytes = block.size - offset;
    fits = (bytes == capacity || bytes == 4 * capacity || bytes == 8 * capacity) &&
           memory_.ReadWord(holder - 8, 4) <= capacity && word(0) == 0;
  }
  mismatches = fits ? 0 : mismatches + 1;
  return fits;
}

}  // namespace mlbpf
