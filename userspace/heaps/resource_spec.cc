#include "heaps/resource_spec.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "model/site.h"

namespace mlbpf {
namespace {

constexpr int kMaxArgument = 16;
constexpr size_t kMaxSpecLength = 4096;
const std::vector<std::string> kKeys = {"open", "close",  "resize", "weight", "resize_weight",
                                        "out",  "handle", "in",     "fail",   "width"};

using Parts = std::map<std::string, std::vector<std::string>>;

size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char from : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < b.size(); ++i) {
      const size_t best = std::min({row[i] + 1, row[i + 1] + 1, diagonal + (from != b[i])});
      diagonal = std::exchange(row[i + 1], best);
    }
  }
  return row.back();
}

absl::Status Refuse(const std::string& cause,
                    const std::string& hint = "Write it as NAME:open=FUNCTION,close=FUNCTION") {
  return WithHint(absl::InvalidArgumentError(cause), hint);
}

std::string Quote(absl::string_view text) { return "\"" + absl::CHexEscape(text) + "\""; }

absl::StatusOr<Parts> SplitParts(absl::string_view text) {
  Parts parts;
  for (absl::string_view part : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    std::pair<std::string, std::string> pair = absl::StrSplit(part, absl::MaxSplits('=', 1));
    auto& [key, value] = pair;
    absl::StripAsciiWhitespace(&key);
    absl::StripAsciiWhitespace(&value);
    if (std::ranges::count(kKeys, key) == 0) {
      return Refuse(absl::StrCat("unknown key ", Quote(key), "; the nearest is ",
                                 Quote(NearestNames(key, kKeys).front())),
                    "The keys are " + absl::StrJoin(kKeys, ", "));
    }
    if (value.empty()) return Refuse(key + " has no value");
    if (parts.contains(key) && key != "open" && key != "close" && key != "resize") {
      return Refuse(key + " is given twice", "Only open, close and resize may be repeated");
    }
    parts[key].push_back(value);
  }
  for (const std::string key : {"open", "close"}) {
    if (!parts.contains(key)) return Refuse(key + "=FUNCTION is missing");
  }
  return parts;
}

absl::StatusOr<int> Argument(const Parts& parts, const std::string& key, int fallback) {
  const auto part = parts.find(key);
  if (part == parts.end()) return fallback;
  absl::string_view text = part->second.front();
  int number = 0;
  if (!absl::ConsumePrefix(&text, "arg") || !absl::SimpleAtoi(text, &number) || number < 1 ||
      number > kMaxArgument) {
    return Refuse(absl::StrCat(key, "=", Quote(part->second.front()), " names no argument"),
                  absl::StrCat("Arguments are arg1 to arg", kMaxArgument));
  }
  return number;
}

absl::StatusOr<uint64_t> FailureValue(absl::string_view text) {
  absl::string_view digits = text;
  const bool negative = absl::ConsumePrefix(&digits, "-");
  const int base = absl::ConsumePrefix(&digits, "0x") ? 16 : 10;
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc() || end != digits.end()) {
    return Refuse("fail=" + Quote(text) + " is not a number", "For example, fail=-1");
  }
  return negative ? -value : value;
}

absl::Status CheckName(const std::string& name) {
  if (name.empty() || !std::ranges::all_of(name, [](char character) {
        return absl::ascii_isalnum(character) || character == '_' || character == '-' ||
               character == '.';
      })) {
    return Refuse("it does not start with a heap's name and a colon");
  }
  if (IsBuiltInHeap(name)) {
    return Refuse(Quote(name) + " is the name of a built-in heap", "Choose another name");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<HeapSpec> ParseResourceSpec(absl::string_view spec) {
  if (spec.size() > kMaxSpecLength) {
    return Refuse(absl::StrCat("it is longer than ", kMaxSpecLength, " characters"));
  }
  const std::pair<std::string, absl::string_view> halves =
      absl::StrSplit(spec, absl::MaxSplits(':', 1));
  HeapSpec heap = {.name = halves.first};
  RETURN_IF_ERROR(CheckName(heap.name));
  ASSIGN_OR_RETURN(Parts parts, SplitParts(halves.second));
  ASSIGN_OR_RETURN(const int handle, Argument(parts, "handle", 1));
  ASSIGN_OR_RETURN(const int weight, Argument(parts, "weight", 0));
  ASSIGN_OR_RETURN(const int new_weight, Argument(parts, "resize_weight", weight ? handle + 1 : 0));
  ASSIGN_OR_RETURN(const int out, Argument(parts, "out", 0));
  if (parts.contains("in")) heap.library = parts["in"].front();

  TracedFunction shape = {.may_leave = true};
  if (parts.contains("fail")) {
    ASSIGN_OR_RETURN(shape.failure, FailureValue(parts["fail"].front()));
    shape.flags |= abi::kResultCanFail;
  }
  if (parts.contains("width") && parts["width"].front() != "64") {
    if (parts["width"].front() != "32") {
      return Refuse("width=" + Quote(parts["width"].front()) + " is neither 32 nor 64",
                    "Use width=32 where the handle is an int");
    }
    shape.flags |= abi::kNarrow;
  }

  std::set<std::string> seen;
  const auto add = [&](const std::string& key, abi::Role role, int address, int size, int result) {
    for (const std::string& name : parts[key]) {
      if (!seen.insert(name).second) return Refuse(Quote(name) + " is named twice");
      TracedFunction& function = heap.functions.emplace_back(shape);
      function.name = name;
      function.role = role;
      function.address = address;
      function.size = size;
      function.out = result;
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(add("close", abi::kRelease, handle, 0, 0));
  RETURN_IF_ERROR(add("resize", abi::kResize, handle, new_weight, 0));
  RETURN_IF_ERROR(add("open", abi::kAllocate, 0, weight, out));
  return heap;
}

std::vector<std::string> NearestNames(const std::string& name,
                                      const std::vector<std::string>& candidates) {
  constexpr size_t kMostNames = 3;
  constexpr size_t kFarLonger = 64;  // Comparing with a huge C++ name would only cost time.
  std::set<std::pair<size_t, std::string>> best;
  for (const std::string& candidate : candidates) {
    if (candidate.size() > name.size() + kFarLonger) continue;
    best.emplace(EditDistance(name, candidate), candidate);
    if (best.size() > kMostNames) best.erase(std::prev(best.end()));
  }
  std::vector<std::string> names;
  for (const auto& [distance, candidate] : best) names.push_back(candidate);
  return names;
}

}  // namespace mlbpf
