#include "report/suppression_rules.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <span>

#include "absl/strings/str_cat.h"
#include "analysis/frame_roles.h"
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

// Empty if the call has nothing that a rule can match.
std::string PatternFor(const Call& call) {
  if (!call.location->function.empty())
    return absl::StrCat("^", Literal(call.location->function), "$");
  if (!call.frame->module) return "";
  return absl::StrCat(
      "/", Literal(std::filesystem::path(call.frame->module->path).filename().string()), "$");
}

// The functions that call others which allocate and, so far, lose nothing.
std::set<std::string> CallersIn(const Snapshot& snapshot) {
  std::set<std::string> callers;
  for (const Process& process : snapshot.processes) {
    for (const Site& site : process.sites) {
      const std::vector<Call> calls = CallsAboveStart(*site.stack);
      if (calls.empty() || Losses(site).blocks != 0) continue;
      const size_t headline = HeadlinePosition(calls);
      for (const Call& call : std::span(calls).subspan(headline)) {
        if (call.location->function != calls[headline].location->function)
          callers.insert(call.location->function);
      }
    }
  }
  return callers;
}

// LeakSanitizer's rule for a function would also hide the leaks of all that it calls.
std::string RuleFor(const Stack& stack, const std::set<std::string>& callers) {
  const std::vector<Call> calls = CallsAboveStart(stack);
  for (size_t i = calls.empty() ? 0 : HeadlinePosition(calls); i < calls.size(); ++i) {
    const std::string pattern = PatternFor(calls[i]);
    if (pattern.empty()) continue;
    const std::string& function = calls[i].location->function;
    const bool is_outermost =
        std::ranges::count(std::span(calls).subspan(i + 1), FrameRole::kOwn, &Call::role) == 0;
    const bool calls_others = !function.empty() && (callers.contains(function) || is_outermost);
    return (calls_others && i == HeadlinePosition(calls) ? kSiteRule : kLeakRule) + pattern;
  }
  return "";
}

}  // namespace

std::string RenderSuppressions(const Snapshot& snapshot) {
  const std::set<std::string> callers = CallersIn(snapshot);
  std::map<std::string, Amount> rules;
  for (const Process& process : snapshot.processes) {
    // The rule for a lost block covers what hangs from it.
    std::map<SiteId, int64_t> owned;
    for (const Site& site : process.sites) {
      for (const OwnedLoss& loss : site.owned_losses) owned[loss.site] += loss.amount.blocks;
    }
    for (uint32_t i = 0; i < process.sites.size(); ++i) {
      const Site& site = process.sites[i];
      const Amount lost = Losses(site);
      if (lost.blocks > owned[SiteId{i}] && site.suppressed_by.empty())
        rules[RuleFor(*site.stack, callers)] += lost;
    }
  }
  std::string text;
  for (const auto& [rule, amount] : rules) {
    absl::StrAppend(&text, "# ", DescribeAmount(kMallocHeap, amount));
    if (rule.empty()) {
      absl::StrAppend(&text, " from code without a name or a file, which no rule can match\n");
    } else {
      absl::StrAppend(
          &text, rule.starts_with("leak:/") ? " from unnamed code; this covers its whole file" : "",
          "\n", rule, "\n");
    }
  }
  return text;
}

}  // namespace mlbpf
