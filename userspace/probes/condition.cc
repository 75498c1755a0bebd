#include "probes/condition.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/units.h"

namespace mlbpf {
namespace {

struct Comparison {
  absl::string_view relation;
  absl::int128 number;
};

absl::Status BadCondition(const std::string& why) {
  return WithHint(absl::InvalidArgumentError(why),
                  "For example: --when 'value < 0 || value > 100'");
}

absl::StatusOr<Comparison> ParseComparison(absl::string_view whole) {
  whole = absl::StripAsciiWhitespace(whole);
  absl::string_view text = absl::StripAsciiWhitespace(absl::StripPrefix(whole, "value"));
  for (const absl::string_view relation : {"==", "!=", "<=", ">=", "<", ">"}) {
    if (!absl::ConsumePrefix(&text, relation)) continue;
    text = absl::StripAsciiWhitespace(text);
    Comparison comparison = {relation};
    const bool hexadecimal = absl::StartsWithIgnoreCase(absl::StripPrefix(text, "-"), "0x");
    if (hexadecimal ? absl::SimpleHexAtoi(text, &comparison.number)
                    : absl::SimpleAtoi(text, &comparison.number)) {
      return comparison;
    }
    return BadCondition(absl::StrCat("'", text, "' is not a whole number"));
  }
  return BadCondition(absl::StrCat("'", whole, "' does not compare the value with a number"));
}

}  // namespace

absl::StatusOr<abi::Condition> ParseCondition(std::string_view whole, int size) {
  const absl::string_view text(whole.data(), whole.size());
  const bool any = absl::StrContains(text, "||");
  if (any && absl::StrContains(text, "&&")) return BadCondition("it cannot have both || and &&");
  std::vector<Comparison> comparisons;
  for (const absl::string_view part : absl::StrSplit(text, any ? "||" : "&&")) {
    if (comparisons.size() == abi::kMaxClauses) {
      return BadCondition(absl::StrCat("it has more than ", abi::kMaxClauses, " comparisons"));
    }
    ASSIGN_OR_RETURN(comparisons.emplace_back(), ParseComparison(part));
  }

  const uint64_t half = uint64_t{1} << (8 * size - 1);
  const uint64_t most = half - 1 + half;
  const bool is_signed = std::ranges::max(comparisons, {}, &Comparison::number).number < half;
  abi::Condition condition = {.sign = is_signed ? half : 0, .any = any};
  for (const auto& [relation, number] : comparisons) {
    if (number > most || number < -absl::int128(condition.sign)) {
      return BadCondition(
          absl::StrCat("its numbers do not fit a word of ", FormatCount(size, "byte")));
    }
    const auto place = static_cast<uint64_t>(number + condition.sign);
    abi::Clause& clause = condition.clauses[condition.count++] = {place, place};
    if (relation == "<=" || relation == ">") clause.low = 0;
    if (relation == ">=" || relation == "<") clause.high = most;
    clause.negated = relation == "!=" || relation.size() == 1;
  }
  return condition;
}

}  // namespace mlbpf
