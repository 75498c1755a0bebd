#include "report/suppression_rules.h"

#include <filesystem>
#include <map>

#include "absl/strings/str_cat.h"
#include "analysis/suppressions.h"
#include "base/printable.h"
#include "report/stack_text.h"

namespace mlbpf {
namespace {

// A name comes from the target. What would end the line, start a comment or upset a terminal
// becomes a wildcard, so that the rule still matches.
std::string Literal(const std::string& name) {
  const bool printable = Printable(name) == name;
  std::string pattern = name;
  for (char& character : pattern) {
    if (character == '#' || (!printable && (character < ' ' || character > '~'))) character = '*';
  }
  return pattern;
}

// Empty if the stack has nothing that a rule can match.
std::string PatternFor(const Stack& stack) {
  for (const auto& frame : stack.frames) {
    for (const Location& location : frame->locations) {
      if (!location.function.empty() && !IsAllocatorWrapper(location.function)) {
        return absl::StrCat("^", Literal(location.function), "$");
      }
    }
    const bool is_named = !frame->locations.empty() && !frame->locations.back().function.empty();
    if (!is_named && frame->module) {
      const std::string& path = frame->module->path;
      return absl::StrCat("/", Literal(std::filesystem::path(path).filename().string()), "$");
    }
  }
  return "";
}

}  // namespace

std::string RenderSuppressions(const Snapshot& snapshot) {
  std::map<std::string, Amount> rules;
  for (const Process& process : snapshot.processes) {
    for (const Site& site : process.sites) {
      const Amount lost = Losses(site);
      if (lost.blocks != 0 && site.suppressed_by.empty()) rules[PatternFor(*site.stack)] += lost;
    }
  }
  std::string text;
  for (const auto& [pattern, amount] : rules) {
    absl::StrAppend(&text, "# ", DescribeAmount(kMallocHeap, amount));
    if (pattern.empty()) {
      absl::StrAppend(&text, " from code without a name or a file, which no rule can match\n");
    } else {
      absl::StrAppend(&text,
                      pattern[0] == '/' ? " from unnamed code; this covers its whole file" : "",
                      "\nleak:", pattern, "\n");
    }
  }
  return text;
}

}  // namespace mlbpf
