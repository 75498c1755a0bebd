// Rules in the format of valgrind's suppression files:
//
//   {
//      The configuration is read once
//      Memcheck:Leak
//      match-leak-kinds: definite,possible
//      fun:malloc
//      ...
//      fun:_ZN7billing12parse_config*
//   }
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "model/block.h"
#include "model/stack.h"

namespace mlbpf {

// valgrind's words for the verdicts, in their order.
inline constexpr const char* kLeakKindWords[] = {"definite", "indirect", "possible", "reachable"};
using LeakKinds = std::set<Verdict>;
// "all", "none", or a list of those words.
absl::StatusOr<LeakKinds> ParseLeakKinds(std::string_view text);

// The pattern covers the whole text. * stands for any text, and ? for one character.
bool MatchesWildcards(std::string_view pattern, std::string_view text);

struct FramePattern {
  enum class Kind : uint8_t { kFunction, kObject, kSource, kAnyFrames };
  Kind kind{};
  std::string text;
  uint32_t line = 0;  // Of a source file. 0 stands for any.
};

struct ValgrindRule {
  // The others are checks that mlbpf does not make.
  enum class Check : uint8_t { kLeak, kFree, kOther };
  std::string label;  // Its name, file and line.
  Check check = Check::kOther;
  LeakKinds kinds;
  std::vector<FramePattern> frames;
};

// A line of a rule file that is neither blank nor a comment, without the space around it.
struct RuleLine {
  std::string_view text;
  int number = 0;
};

// Takes one rule off the front of `lines`, which begin with its opening brace.
absl::StatusOr<ValgrindRule> TakeValgrindRule(std::span<const RuleLine>& lines,
                                              const std::string& origin);

// One call of a stack, as valgrind's rules see it.
struct ValgrindFrame {
  std::string function;  // Mangled, or for an inlined one without scope and parameters.
  std::string object;
  std::string file;  // Without its folder.
  uint32_t line = 0;
};

inline constexpr char kUnknownToValgrind[] = "???";

// From the allocator's caller outwards.
std::vector<ValgrindFrame> ValgrindFramesOf(const Stack& stack);
// The mangled name of the allocator's function that the stack calls, or empty if it is not known.
std::string AllocatorFunctionOf(const Stack& stack);

// A stack with the frames that valgrind would have above it, which are those of the allocator.
class ValgrindStack {
 public:
  ValgrindStack(const Stack& stack, ValgrindRule::Check check);

  // A rule begins at the innermost frame, and need not go as far as the stack.
  bool Matches(const ValgrindRule& rule) const;

 private:
  std::vector<ValgrindFrame> callers_;
  // Each is one way in which the stack may begin.
  std::vector<std::vector<ValgrindFrame>> beginnings_;
  bool resizes_ = false;
};

}  // namespace mlbpf
