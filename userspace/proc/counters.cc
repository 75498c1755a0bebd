#include "proc/counters.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/fd.h"

namespace mlbpf {

std::pair<absl::string_view, int64_t> ParseCounter(absl::string_view line) {
  const absl::string_view name = line.substr(0, line.find_first_of(": "));
  absl::string_view number = line.substr(std::min(line.size(), name.size() + 1));
  const int64_t unit = absl::ConsumeSuffix(&number, " kB") ? 1024 : 1;
  int64_t value = 0;
  if (!absl::SimpleAtoi(number, &value)) return {name, 0};
  return {name, std::clamp(value, -kLargestFigure / unit, kLargestFigure / unit) * unit};
}

absl::StatusOr<Counters> ReadCounters(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  Counters counters;
  for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    counters.emplace(ParseCounter(line));
  }
  return counters;
}

}  // namespace mlbpf
