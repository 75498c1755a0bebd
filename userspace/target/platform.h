// What a reader of memory must know about the processor that a process ran on.
#pragma once

#include <cstdint>
#include <cstring>

#include "absl/types/span.h"

namespace mlbpf {

inline uint64_t LoadWord(const uint8_t* bytes, size_t word_size) {
  uint64_t wide = 0;
  uint32_t narrow = 0;
  if (word_size == sizeof wide) {
    std::memcpy(&wide, bytes, sizeof wide);
  } else {
    std::memcpy(&narrow, bytes, sizeof narrow);
  }
  return wide | narrow;
}

struct Platform {
  int word_size = sizeof(void*);
  // Only a core can be. Its memory is then read with the bytes of each word reversed, so that words
  // are in mlbpf's own order.
  bool big_endian = false;
  uint16_t machine = 0;  // EM_*
  // A core may hold pages that the process never touched, and may not say which files are mapped.
  bool is_core = false;
  bool names_files = true;

  // Turns whole words of such memory into the bytes as the process had them, and back.
  void SwapWords(absl::Span<uint8_t> bytes) const {
    for (size_t at = 0; big_endian && at + word_size <= bytes.size(); at += word_size) {
      std::reverse(&bytes[at], &bytes[at] + word_size);
    }
  }
  // The number in `size` bytes that are in the process's order.
  uint64_t Decode(const uint8_t* bytes, int size) const {
    uint64_t number = 0;
    for (int i = 0; i < size; ++i) number = number << 8 | bytes[big_endian ? i : size - 1 - i];
    return number;
  }
};

}  // namespace mlbpf
