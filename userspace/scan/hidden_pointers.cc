#include "scan/hidden_pointers.h"

#include <algorithm>
#include <cstring>

namespace mlbpf {
namespace {

template <typename Number>
Number LoadAt(const uint8_t* bytes) {
  Number number;
  std::memcpy(&number, bytes, sizeof number);
  return number;
}

}  // namespace

const std::vector<HiddenPointer>& HiddenPointerFinder::Find(uint64_t start,
                                                            absl::Span<const uint8_t> bytes,
                                                            bool is_code) {
  found_.clear();
  const size_t edge = std::min(bytes.size(), kSeamBytes);
  if (start == last_end_) {
    const uint64_t seam_start = start - last_bytes_.size();
    last_bytes_.insert(last_bytes_.end(), bytes.begin(), bytes.begin() + edge);
    Search(seam_start, last_bytes_, is_code);
    std::erase_if(found_, [&](const HiddenPointer& one) { return one.place.end <= start; });
  }
  Search(start, bytes, is_code);
  last_bytes_.assign(bytes.end() - edge, bytes.end());
  last_end_ = start + bytes.size();
  std::ranges::sort(found_, {}, [](const HiddenPointer& one) { return one.place.start; });
  return found_;
}

void HiddenPointerFinder::Search(uint64_t start, absl::Span<const uint8_t> bytes, bool is_code) {
  if (big_endian_)
    return word_size_ == 4 ? SearchBigEndian<uint32_t>(start, bytes)
                           : SearchBigEndian<uint64_t>(start, bytes);
  if (word_size_ == 4) return SearchUnaligned<uint32_t>(start, bytes);
  SearchUnaligned<uint64_t>(start, bytes);
  if (!is_code) return;
  SearchX86(start, bytes);
  SearchArm64(start, bytes);
}

template <typename Word>
void HiddenPointerFinder::SearchUnaligned(uint64_t start, absl::Span<const uint8_t> bytes) {
  constexpr size_t kWord = sizeof(Word);
  const uint64_t lowest = index_.span().start;
  const uint64_t width = index_.span().size();
  const auto offer = [&](size_t from, size_t to) {
    for (size_t at = from; at < to && at + kWord <= bytes.size(); ++at) {
      const uint64_t value = LoadAt<Word>(&bytes[at]);
      if (value - lowest >= width || (start + at) % kWord == 0) continue;
      // The zero on top of a small word and three bytes of a pointer behind it can form the start
      // of a block by chance. With a tag, such a value makes the block only possibly lost.
      const bool may_be_chance = kWord == 4 && (start + at) % kWord == 3 && bytes[at] == 0 &&
                                 at + 1 + kWord <= bytes.size() &&
                                 LoadAt<Word>(&bytes[at + 1]) - lowest < width;
      // Plain numbers would often land within a block at a low address.
      Offer({start + at, start + at + kWord}, value, /*only_start=*/value <= UINT32_MAX,
            /*tag=*/may_be_chance ? uint64_t{1} << 63 : 0);
    }
  };
  size_t at = -start % kWord;
  offer(0, at);
  for (; at + 2 * kWord <= bytes.size(); at += kWord) {
    uint64_t least = UINT64_MAX;
#pragma GCC unroll 8
    for (size_t shift = 1; shift < kWord; ++shift) {
      least = std::min<uint64_t>(least, LoadAt<Word>(bytes.data() + at + shift) - lowest);
    }
    if (least < width) offer(at + 1, at + kWord);
  }
  offer(at, bytes.size());
}

// Each word has been put into mlbpf's own order, so a pointer between two is the low part of the
// first and the high part of the second.
template <typename Word>
void HiddenPointerFinder::SearchBigEndian(uint64_t start, absl::Span<const uint8_t> bytes) {
  constexpr size_t kWord = sizeof(Word);
  for (size_t at = 0; at + 2 * kWord <= bytes.size(); at += kWord) {
    for (size_t skipped = 1; skipped < kWord; ++skipped) {
      const Word value = LoadAt<Word>(&bytes[at]) << 8 * skipped |
                         LoadAt<Word>(&bytes[at + kWord]) >> 8 * (kWord - skipped);
      if (!index_.span().Contains(value)) continue;
      Offer({start + at + skipped, start + at + skipped + kWord}, value,
            /*only_start=*/value <= UINT32_MAX);
    }
  }
}

// An address may be four bytes, or their distance from the end of the instruction.
void HiddenPointerFinder::SearchX86(uint64_t start, absl::Span<const uint8_t> bytes) {
  constexpr uint8_t kModeBits = 0xc7;
  constexpr uint8_t kRelativeMode = 0x05;
  const bool has_low_blocks = index_.span().start <= UINT32_MAX;
  for (size_t at = 1; at + sizeof(int32_t) <= bytes.size(); ++at) {
    const AddressRange place = {start + at, start + at + sizeof(int32_t)};
    if (has_low_blocks) Offer(place, LoadAt<uint32_t>(&bytes[at]), /*only_start=*/true);
    if ((bytes[at - 1] & kModeBits) != kRelativeMode) continue;
    for (const int immediate_bytes : {0, 1, 4}) {
      Offer(place, place.end + immediate_bytes + LoadAt<int32_t>(&bytes[at]), /*only_start=*/true);
    }
  }
}

// An address is put together by a movz and two movk, which have 16 bits each.
void HiddenPointerFinder::SearchArm64(uint64_t start, absl::Span<const uint8_t> bytes) {
  constexpr uint32_t kOpcodeBits = 0xffe00000;
  constexpr uint32_t kOpcodes[] = {0xd2800000, 0xf2a00000, 0xf2c00000};
  for (size_t at = -start % sizeof(uint32_t); at + sizeof kOpcodes <= bytes.size();
       at += sizeof(uint32_t)) {
    uint64_t value = 0;
    size_t part = 0;
    for (; part < std::size(kOpcodes); ++part) {
      const auto instruction = LoadAt<uint32_t>(&bytes[at + part * sizeof(uint32_t)]);
      if ((instruction & kOpcodeBits) != kOpcodes[part]) break;
      value |= uint64_t{instruction >> 5 & 0xffff} << (16 * part);
    }
    if (part == std::size(kOpcodes)) {
      Offer({start + at, start + at + sizeof kOpcodes}, value, /*only_start=*/false);
    }
  }
}

void HiddenPointerFinder::Offer(AddressRange place, uint64_t value, bool only_start, uint64_t tag) {
  const BlockNumber block = index_.At(value);
  if (block == kNoBlock || (only_start && blocks_[block].address != value)) return;
  found_.push_back({place, value | tag});
}

}  // namespace mlbpf
