// The kernel's lists of named numbers: "VmRSS:   12 kB" in /proc, "anon 12288" in a cgroup.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "base/status.h"

namespace mlbpf {

// No machine has more of anything, and sums of such values do not overflow.
inline constexpr int64_t kLargestFigure = int64_t{1} << 53;

// Sizes are in bytes. A value that is not a number gives 0.
std::pair<absl::string_view, int64_t> ParseCounter(absl::string_view line);

// Index it with [], so that a counter that this kernel lacks reads as 0.
using Counters = std::map<std::string, int64_t>;
absl::StatusOr<Counters> ReadCounters(const std::string& path);

}  // namespace mlbpf
