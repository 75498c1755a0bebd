// The ADDRESS of `mlbpf watch`: a number, or a variable with an offset, as in "table+16".
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "target/code_map.h"

namespace mlbpf {

struct WordPlace {
  uint64_t address = 0;
  int size = 0;
};

// Without `size`, it is that of a small variable, and otherwise 8 or 4 as the address allows.
absl::StatusOr<WordPlace> LocateWord(const std::string& spec, std::optional<int> size,
                                     const CodeMap& code, int word_size);

}  // namespace mlbpf
