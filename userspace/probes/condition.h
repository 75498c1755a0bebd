// The condition of `mlbpf watch --when`: up to four comparisons, joined by || or by &&.
//
//   value < 0 || value > 100        == 0xdeadbeef        != 0
#pragma once

#include <string_view>

#include "base/status.h"
#include "bpf/abi.h"

namespace mlbpf {

// For a word of `size` bytes. It is signed unless one of the numbers is too large for that.
absl::StatusOr<abi::Condition> ParseCondition(std::string_view text, int size);

}  // namespace mlbpf
