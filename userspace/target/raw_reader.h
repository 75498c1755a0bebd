// Reads bytes and strings from a target, where the scan reads words.
#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "target/platform.h"
#include "target/target.h"

namespace mlbpf {

// The bytes at `address` in the order that the process had, up to `size` or the end of their page.
// The result is empty if they cannot be read.
std::string ReadRawBytes(TargetMemory& memory, const Platform& platform, uint64_t address,
                         uint64_t size);

// Follows `read` from page to page up to a zero. The result is empty if that does not come within
// `limit` bytes.
std::string ReadText(absl::FunctionRef<std::string(uint64_t address, uint64_t size)> read,
                     uint64_t address, uint64_t limit);

}  // namespace mlbpf
