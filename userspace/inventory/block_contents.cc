#include "inventory/block_contents.h"

#include <algorithm>

namespace mlbpf {
namespace {

// An object in a container's node follows the links and a key.
constexpr size_t kWordsSearched = 10;

// A string may follow a header of a few bytes, as Redis's do.
bool StartsWithText(absl::Span<const uint8_t> bytes, const Platform& platform) {
  constexpr size_t kSearched = 32, kLongestHeader = 9, kShortestText = 7;
  const size_t flip = platform.big_endian ? platform.word_size - 1 : 0;
  size_t start = 0;
  for (size_t at = 0; at < std::min(bytes.size(), kSearched); ++at) {
    const uint8_t byte = bytes[at ^ flip];
    if ((byte >= ' ' && byte <= '~') || byte == '\n' || byte == '\t' || byte == '\r') continue;
    if (byte == 0 && at - start >= kShortestText) return true;
    start = at + 1;
    if (start > kLongestHeader) return false;
  }
  return std::min(bytes.size(), kSearched) - start >= kShortestText;
}

// The objects in a vector's buffer start with the same word, at equal distances.
bool Repeats(absl::Span<const uint8_t> bytes, size_t word_size) {
  constexpr size_t kLargestElement = 512;
  const auto is_first = [&](size_t at) {
    return LoadWord(&bytes[at], word_size) == LoadWord(bytes.data(), word_size);
  };
  for (size_t step = word_size; step <= kLargestElement && 4 * step <= bytes.size();
       step += word_size) {
    if (is_first(step) && is_first(2 * step) && is_first(3 * step)) return true;
  }
  return false;
}

}  // namespace

BlockContents ReadContents(absl::Span<const uint8_t> bytes, uint64_t size, const Platform& platform,
                           AddressRange heap, TypeFinder& types) {
  const size_t word_size = platform.word_size;
  const size_t count =
      std::min(word_size == 8 ? bytes.size() / 8 : bytes.size() / 4, kWordsSearched);
  uint64_t words[kWordsSearched] = {};
  for (size_t i = 0; i < count; ++i) words[i] = LoadWord(&bytes[i * word_size], word_size);

  // An array from new[] starts with its count. A length in bytes passes too.
  BlockContents contents = {.takes_second_word = words[0] != 0 && words[0] <= size};
  // libstdc++'s old std::string has its length and capacity first.
  const uint64_t beside_text = size - words[1] - 3 * word_size - 1;
  contents.takes_later_word =
      words[0] <= words[1] && words[1] != 0 && beside_text < std::max<uint64_t>(size / 4, 32);

  size_t place = 0;
  while (place < count && (contents.type = types.TypeOf(words[place])) == 0) ++place;
  const auto is_link = [&](uint64_t word) { return word == 0 || heap.Contains(word); };
  const uint64_t colour =
      platform.big_endian ? words[0] >> (8 * word_size - 32) : words[0] & UINT32_MAX;
  if (contents.type != 0 && (place == 0 || (place == 1 && contents.takes_second_word))) {
    contents.shape = place == 0 && !Repeats(bytes, word_size) ? Shape::kObject : Shape::kObjects;
    // A pointer to a second base leads into its middle.
    contents.takes_later_word = contents.takes_second_word = true;
  } else if (contents.type == 0 && !is_link(words[0]) && StartsWithText(bytes, platform)) {
    contents.shape = Shape::kText;
  } else if (count > 4 && colour <= 1 && heap.Contains(words[1]) && is_link(words[2]) &&
             is_link(words[3])) {
    contents.shape = Shape::kMapNode;
  }
  return contents;
}

}  // namespace mlbpf
