#include "analysis/valgrind_rules.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "analysis/frame_roles.h"
#include "base/short_names.h"

namespace mlbpf {
namespace {

constexpr size_t kMostFramePatterns = 500;
constexpr char kBelowMain[] = "(below main)";

// Tells whether a pattern of so many elements covers so many items. After a mismatch only the last
// wildcard needs to take more, so the time is at most the product of the two.
bool Covers(size_t elements, size_t items, auto is_wildcard, auto matches) {
  std::optional<std::pair<size_t, size_t>> retry;
  size_t element = 0;
  for (size_t item = 0; item < items;) {
    if (element < elements && is_wildcard(element)) {
      retry = {++element, item};
    } else if (element < elements && matches(element, item)) {
      ++element;
      ++item;
    } else if (retry) {
      element = retry->first;
      item = ++retry->second;
    } else {
      return false;
    }
  }
  while (element < elements && is_wildcard(element)) ++element;
  return element == elements;
}

bool MatchesFrame(const FramePattern& pattern, const ValgrindFrame& frame) {
  switch (pattern.kind) {
    case FramePattern::Kind::kFunction:
      return MatchesWildcards(pattern.text, frame.function) ||
             (pattern.text == kBelowMain &&
              (frame.function.starts_with("__libc_start_") || frame.function == "_start"));
    case FramePattern::Kind::kObject:
      return MatchesWildcards(pattern.text, frame.object);
    default:
      return MatchesWildcards(pattern.text, frame.file) &&
             (pattern.line == 0 || pattern.line == frame.line);
  }
}

absl::Status BadValgrindRule(const std::string& origin, const RuleLine& line,
                             const std::string& cause) {
  constexpr size_t kLongestQuote = 60;
  return WithHint(
      absl::InvalidArgumentError(absl::StrCat(origin, ":", line.number, ": \"",
                                              std::string(line.text.substr(0, kLongestQuote)),
                                              "\" ", cause)),
      "One of valgrind's rules has these lines: {, a name, Memcheck:KIND, its frames, and }");
}

std::optional<FramePattern> ParseFramePattern(std::string_view line) {
  using Kind = FramePattern::Kind;
  if (line == "...") return FramePattern{Kind::kAnyFrames};
  const std::string text(line.substr(std::min<size_t>(line.size(), 4)));
  // valgrind's name for a function may end with its version, and ours never does.
  if (line.starts_with("fun:"))
    return FramePattern{Kind::kFunction, text.substr(0, text.find('@'))};
  if (line.starts_with("obj:")) return FramePattern{Kind::kObject, text};
  if (!line.starts_with("src:")) return std::nullopt;
  const size_t colon = text.rfind(':');
  FramePattern source = {Kind::kSource, text.substr(0, colon)};
  if (colon != text.npos && !absl::SimpleAtoi(text.substr(colon + 1), &source.line))
    return std::nullopt;
  return source;
}

// Takes a line such as "Memcheck:Leak" or "Helgrind,drd:Race".
std::optional<ValgrindRule::Check> ParseCheck(std::string_view line) {
  constexpr std::string_view kOthers[] = {"Addr",         "Value",         "Cond",       "Param",
                                          "Jump",         "Overlap",       "Mempool",    "User",
                                          "CoreMem",      "FishyValue",    "BadAlign",   "BadSize",
                                          "SizeMismatch", "AlignMismatch", "ReallocZero"};
  const size_t colon = line.find(':');
  if (colon == line.npos || ParseFramePattern(line)) return std::nullopt;
  const std::vector<std::string> tools = absl::StrSplit(std::string(line.substr(0, colon)), ',');
  if (std::ranges::count(tools, "Memcheck") == 0) return ValgrindRule::Check::kOther;
  const std::string_view kind = line.substr(colon + 1);
  if (kind == "Leak") return ValgrindRule::Check::kLeak;
  if (kind == "Free") return ValgrindRule::Check::kFree;
  if (std::ranges::count(kOthers, kind.substr(0, kind.find_first_of("0123456789"))) == 0)
    return std::nullopt;
  return ValgrindRule::Check::kOther;
}

// The debug information names an inlined function without its scope and its parameters.
std::string InlinedName(const std::string& function) {
  const std::string bare = BareName(function);
  const size_t scope = bare.rfind("::", bare.find("operator"));
  return scope == bare.npos ? bare : bare.substr(scope + 2);
}

ValgrindFrame FrameOfAllocator(const std::string& function) {
  return {function, "/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so",
          "vg_replace_malloc.c"};
}

// valgrind's own versions of these functions call one another.
std::vector<std::vector<std::string>> BeginningsFor(const std::string& function) {
  if (function == "reallocarray") return {{"realloc"}, {function}, {"realloc", function}};
  if (function == "posix_memalign") return {{function}, {"memalign", function}};
  if (function == "aligned_alloc" || function == "valloc") return {{function}, {"memalign"}};
  return {{function}};
}

std::vector<std::string> FunctionsThatMayBeCalled(ValgrindRule::Check check) {
  if (check == ValgrindRule::Check::kFree)
    return {"free", "realloc", "_ZdlPv", "_ZdlPvm", "_ZdlPvj", "_ZdaPv", "_ZdaPvm", "_ZdaPvj"};
  return {"malloc", "calloc", "realloc", "memalign", "posix_memalign",      "aligned_alloc",
          "_Znwm",  "_Znam",  "_Znwj",   "_Znaj",    "_ZnwmRKSt9nothrow_t", "_ZnamRKSt9nothrow_t"};
}

}  // namespace

absl::StatusOr<LeakKinds> ParseLeakKinds(std::string_view text) {
  const std::vector<std::string> words =
      absl::StrSplit(std::string(text), absl::ByAnyChar(", \t"), absl::SkipEmpty());
  LeakKinds kinds;
  bool is_valid = !words.empty();
  for (const std::string& word : words) {
    for (size_t i = 0; i < std::size(kLeakKindWords); ++i) {
      if (word == kLeakKindWords[i] || word == "all") kinds.insert(static_cast<Verdict>(i));
    }
    is_valid &= word == "all" || word == "none" || std::ranges::count(kLeakKindWords, word) != 0;
  }
  if (is_valid) return kinds;
  return absl::InvalidArgumentError(
      "needs all, none, or a list of definite, indirect, possible and reachable");
}

bool MatchesWildcards(std::string_view pattern, std::string_view text) {
  return Covers(
      pattern.size(), text.size(), [&](size_t i) { return pattern[i] == '*'; },
      [&](size_t i, size_t j) { return pattern[i] == '?' || pattern[i] == text[j]; });
}

absl::StatusOr<ValgrindRule> TakeValgrindRule(std::span<const RuleLine>& lines,
                                              const std::string& origin) {
  constexpr std::string_view kKindsLine = "match-leak-kinds:";
  const RuleLine& opening = lines.front();
  const auto closing = std::ranges::find_if(
      lines.subspan(1), [](const RuleLine& line) { return line.text == "}" || line.text == "{"; });
  if (closing == lines.end() || closing->text != "}")
    return BadValgrindRule(origin, opening, "is never closed");
  std::span<const RuleLine> body(lines.begin() + 1, closing);
  lines = {closing + 1, lines.end()};
  if (body.size() < 2) return BadValgrindRule(origin, *closing, "ends a rule that has no kind");

  const std::optional<ValgrindRule::Check> check = ParseCheck(body[1].text);
  if (!check) return BadValgrindRule(origin, body[1], "is no kind, such as Memcheck:Leak");
  ValgrindRule rule = {
      absl::StrCat(std::string(body[0].text), " (", origin, ":", opening.number, ")"), *check};
  if (rule.check == ValgrindRule::Check::kOther) return rule;
  body = body.subspan(2);
  if (rule.check == ValgrindRule::Check::kLeak) {
    const bool has_kinds = !body.empty() && body[0].text.starts_with(kKindsLine);
    const absl::StatusOr<LeakKinds> kinds =
        ParseLeakKinds(has_kinds ? body[0].text.substr(kKindsLine.size()) : "all");
    if (!kinds.ok()) return BadValgrindRule(origin, body[0], std::string(kinds.status().message()));
    rule.kinds = *kinds;
    body = body.subspan(has_kinds ? 1 : 0);
  }
  for (const RuleLine& line : body) {
    const std::optional<FramePattern> frame = ParseFramePattern(line.text);
    if (!frame)
      return BadValgrindRule(origin, line, "is none of fun:NAME, obj:FILE, src:FILE:LINE and ...");
    if (rule.frames.size() == kMostFramePatterns)
      return BadValgrindRule(origin, line, absl::StrCat("is past frame ", kMostFramePatterns));
    rule.frames.push_back(*frame);
  }
  if (std::ranges::count(rule.frames, FramePattern::Kind::kAnyFrames, &FramePattern::kind) ==
      std::ssize(rule.frames)) {
    return BadValgrindRule(origin, *closing, "ends a rule that names no frame");
  }
  return rule;
}

std::vector<ValgrindFrame> ValgrindFramesOf(const Stack& stack) {
  const auto known = [](const std::string& name) {
    return name.empty() ? kUnknownToValgrind : name;
  };
  std::vector<ValgrindFrame> frames;
  for (const Call& call : CallsOf(stack)) {
    const Location& place = *call.location;
    frames.push_back({known(call.inlined           ? InlinedName(place.function)
                            : place.symbol.empty() ? place.function
                                                   : place.symbol),
                      known(call.frame->module ? call.frame->module->path : ""),
                      known(place.file.substr(place.file.rfind('/') + 1)), place.line});
  }
  return frames;
}

std::string AllocatorFunctionOf(const Stack& stack) {
  if (stack.frames.empty() || stack.frames[0]->locations.empty()) return "";
  return stack.frames[0]->locations[0].callee;
}

ValgrindStack::ValgrindStack(const Stack& stack, ValgrindRule::Check check)
    : callers_(ValgrindFramesOf(stack)) {
  const std::string called = AllocatorFunctionOf(stack);
  for (const std::string& function :
       called.empty() ? FunctionsThatMayBeCalled(check) : std::vector{called}) {
    for (const std::vector<std::string>& names : BeginningsFor(function)) {
      std::vector<ValgrindFrame>& frames = beginnings_.emplace_back();
      for (const std::string& name : names) frames.push_back(FrameOfAllocator(name));
    }
  }
  resizes_ = called.starts_with("realloc");
  // valgrind replaces the operator, so it never sees that call malloc.
  if (!callers_.empty() && callers_[0].function.starts_with("_Zn")) beginnings_.emplace_back();
}

bool ValgrindStack::Matches(const ValgrindRule& rule) const {
  // One more wildcard takes the rest of the stack.
  const auto is_wildcard = [&](size_t i) {
    return i == rule.frames.size() || rule.frames[i].kind == FramePattern::Kind::kAnyFrames;
  };
  const auto matches_after = [&](const std::vector<ValgrindFrame>& first) {
    return Covers(rule.frames.size() + 1, first.size() + callers_.size(), is_wildcard,
                  [&](size_t i, size_t j) {
                    return MatchesFrame(rule.frames[i],
                                        j < first.size() ? first[j] : callers_[j - first.size()]);
                  });
  };
  // valgrind shows realloc(NULL) as malloc, and a stack does not tell that from any other realloc.
  // So a rule for malloc takes in a realloc only if it names the very caller.
  return std::ranges::any_of(beginnings_, matches_after) ||
         (resizes_ && !is_wildcard(1) && matches_after({FrameOfAllocator("malloc")}));
}

}  // namespace mlbpf
