// ctypes keeps a pointer as an int, which has digits of 30 bits. A scan would not see it there, and
// would call its block lost.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace mlbpf {

class PythonInts {
 public:
  // `int_type` is from FindPythonIntType.
  explicit PythonInts(uint64_t int_type) : int_type_(int_type) {}

  // Gives the piece with each such int's value in the place of its digits. Pieces come in ascending
  // order, and the result lasts until the next call.
  absl::Span<const uint8_t> Decode(uint64_t address, absl::Span<const uint8_t> bytes);

 private:
  const uint64_t int_type_;

  uint64_t end_ = 0;                     // Of the last piece,
  std::array<uint64_t, 3> before_ = {};  // and its last words.
  std::vector<uint8_t> decoded_;
};

}  // namespace mlbpf
