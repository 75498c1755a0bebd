#include "runtimes/python_ints.h"

#include <cstring>
#include <utility>

namespace mlbpf {

// An int is its count of references, its type, its count of digits and the digits. That of a freed
// one is a link, or 0.
absl::Span<const uint8_t> PythonInts::Decode(uint64_t address, absl::Span<const uint8_t> bytes) {
  constexpr uint64_t kDigit = (1 << 30) - 1, kMostReferences = 4 << 20;
  auto [references, type, length] = address == end_ ? before_ : std::array<uint64_t, 3>();
  bool is_copied = false;
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], 8);
    // From 3.12 on, three flags lie below the count.
    const uint64_t digits = length % 8 == 0 ? length / 8 : length;
    if (type == int_type_ && references - 1 < kMostReferences && (digits == 1 || digits == 2)) {
      if (!std::exchange(is_copied, true)) decoded_.assign(bytes.begin(), bytes.end());
      const uint64_t value = (word & kDigit) | (digits == 2 ? word >> 32 << 30 : 0);
      std::memcpy(&decoded_[at], &value, 8);
    }
    references = std::exchange(type, std::exchange(length, word));
  }
  before_ = {references, type, length};
  end_ = address + bytes.size();
  return is_copied ? decoded_ : bytes;
}

}  // namespace mlbpf
