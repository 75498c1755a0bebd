// Sizes, counts and durations as people type and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "base/status.h"

namespace mlbpf {

// "4096", "64KiB", "1.5M". K, M, G and T count in 1024s, as do KiB and so on; KB and MB in 1000s.
absl::StatusOr<int64_t> ParseSize(std::string_view text);
// "500ms", "10s", "1h30m", "7d" or "0". Never negative or infinite.
absl::StatusOr<absl::Duration> ParseDuration(std::string_view text);

// "1 byte", "72 bytes", "1.1 MiB", "-18 KiB"
std::string FormatSize(int64_t bytes);
// "1,000"
std::string FormatCount(int64_t count);
// "1 block", "1,000 blocks"
std::string FormatCount(int64_t count, std::string_view noun);
// "250ms", "1.5s", "3m20s", "2d4h"
std::string FormatTimeSpan(absl::Duration duration);
// "0x55d0c2a4f2a0"
std::string FormatAddress(uint64_t address);

}  // namespace mlbpf
