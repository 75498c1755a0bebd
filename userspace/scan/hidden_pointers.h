// Finds the pointers that are no aligned words: those in packed records, and in generated code.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "scan/block_index.h"

namespace mlbpf {

struct HiddenPointer {
  AddressRange place;  // The bytes that hold it.
  uint64_t value = 0;
};

class HiddenPointerFinder {
 public:
  HiddenPointerFinder(const BlockIndex& index, absl::Span<const Block> blocks, int word_size,
                      bool big_endian = false)
      : index_(index), blocks_(blocks), word_size_(word_size), big_endian_(big_endian) {}

  // Those that point to a block, by their place. They include any that began in the last piece, if
  // this one follows it. The result lasts until the next call.
  const std::vector<HiddenPointer>& Find(uint64_t start, absl::Span<const uint8_t> bytes,
                                         bool is_code);

 private:
  static constexpr size_t kSeamBytes = 16;

  void Search(uint64_t start, absl::Span<const uint8_t> bytes, bool is_code);
  template <typename Word>
  void SearchUnaligned(uint64_t start, absl::Span<const uint8_t> bytes);
  template <typename Word>
  void SearchBigEndian(uint64_t start, absl::Span<const uint8_t> bytes);
  void SearchX86(uint64_t start, absl::Span<const uint8_t> bytes);
  void SearchArm64(uint64_t start, absl::Span<const uint8_t> bytes);
  void Offer(AddressRange place, uint64_t value, bool only_start, uint64_t tag = 0);

  const BlockIndex& index_;
  const absl::Span<const Block> blocks_;
  const int word_size_;
  const bool big_endian_;
  std::vector<HiddenPointer> found_;
  std::vector<uint8_t> last_bytes_;
  uint64_t last_end_ = 0;
};

}  // namespace mlbpf
