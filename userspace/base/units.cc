#include "base/units.h"

#include <cmath>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace mlbpf {
namespace {

constexpr char kDecimal[] = "0123456789.";

std::optional<double> BytesPerUnit(const std::string& unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit[0]);
  if (power == std::string_view::npos) return std::nullopt;
  const std::string rest = unit.substr(1);
  if (rest.empty() || rest == "ib") return std::pow(1024, power + 1);
  if (rest == "b") return std::pow(1000, power + 1);
  return std::nullopt;
}

}  // namespace

absl::StatusOr<int64_t> ParseSize(std::string_view text) {
  const std::string whole(text);
  const size_t digits = std::min(whole.find_first_not_of(kDecimal), whole.size());
  const std::optional<double> unit =
      BytesPerUnit(absl::AsciiStrToLower(absl::StripAsciiWhitespace(whole.substr(digits))));
  double number = 0;
  if (!unit || !absl::SimpleAtod(whole.substr(0, digits), &number)) {
    return WithHint(absl::InvalidArgumentError("'" + whole + "' is not a size"),
                    "A size is like 4096, 64KiB or 1MiB.");
  }
  if (number * *unit >= 0x1p63) return absl::InvalidArgumentError("'" + whole + "' is too large");
  return std::llround(number * *unit);
}

absl::StatusOr<absl::Duration> ParseDuration(std::string_view text) {
  const std::string whole(text);
  std::string rest = whole;
  double days = 0;
  const size_t digits = whole.find_first_not_of(kDecimal);
  if (digits != std::string::npos && whole[digits] == 'd' &&
      absl::SimpleAtod(whole.substr(0, digits), &days)) {
    rest = digits + 1 < whole.size() ? whole.substr(digits + 1) : "0";
  }
  absl::Duration duration;
  if (rest.empty() || !absl::ascii_isdigit(rest[0]) || !absl::ParseDuration(rest, &duration)) {
    return WithHint(absl::InvalidArgumentError("'" + whole + "' is not a duration"),
                    "A duration has a unit, like 500ms, 10s, 5m, 2h or 7d.");
  }
  duration += absl::Hours(24) * days;
  // Callers add it to clocks that count nanoseconds in 64 bits.
  if (duration > absl::Hours(24) * 365 * 100) {
    return absl::InvalidArgumentError("'" + whole + "' is longer than 100 years");
  }
  return duration;
}

std::string FormatSize(int64_t bytes) {
  double size = static_cast<double>(bytes);
  if (std::abs(size) < 1024) return FormatCount(bytes, "byte");
  const char* prefix = "KMGTPE";
  for (size /= 1024; std::abs(size) >= 1023.5; size /= 1024) ++prefix;
  return absl::StrFormat("%.*f %ciB", std::abs(size) < 9.95 ? 1 : 0, size, *prefix);
}

std::string FormatCount(int64_t count) {
  std::string text = absl::StrCat(count);
  const size_t sign = count < 0 ? 1 : 0;
  for (size_t end = text.size(); end > sign + 3; end -= 3) text.insert(text.begin() + end - 3, ',');
  return text;
}

std::string FormatCount(int64_t count, std::string_view noun) {
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return absl::StrCat(FormatCount(count), " ", std::string(noun),
                      count == 1 || count == -1 ? "" : plural);
}

std::string FormatTimeSpan(absl::Duration duration) {
  if (duration < absl::ZeroDuration()) return "-" + FormatTimeSpan(-duration);
  if (duration < absl::Seconds(1)) return absl::StrCat(absl::ToInt64Milliseconds(duration), "ms");
  if (duration < absl::Minutes(1)) {
    return absl::FormatDuration(absl::Trunc(duration, absl::Milliseconds(100)));
  }
  if (duration < absl::Hours(24)) {
    return absl::FormatDuration(
        absl::Trunc(duration, duration < absl::Hours(1) ? absl::Seconds(1) : absl::Minutes(1)));
  }
  const int64_t hours = absl::ToInt64Hours(duration);
  return absl::StrCat(hours / 24, "d", hours % 24 == 0 ? "" : absl::StrCat(hours % 24, "h"));
}

std::string FormatAddress(uint64_t address) { return absl::StrCat("0x", absl::Hex(address)); }

}  // namespace mlbpf
