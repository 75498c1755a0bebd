// Durations and sizes.
#include "base/units.h"
#include "tests/fuzz/fuzz.h"

namespace mlbpf {

void Fuzz(const std::string& input) {
  if (const absl::StatusOr<int64_t> size = ParseSize(input); size.ok()) {
    Require(*size >= 0, "a size is not negative");
    Require(!FormatSize(*size).empty(), "a size can be printed");
  }
  if (const absl::StatusOr<absl::Duration> time = ParseDuration(input); time.ok()) {
    Require(*time >= absl::ZeroDuration() && *time < absl::InfiniteDuration(),
            "a duration is finite and not negative");
    Require(!FormatTimeSpan(*time).empty(), "a duration can be printed");
  }
}

}  // namespace mlbpf
