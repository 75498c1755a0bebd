#include "cli/program_rules.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "analysis/valgrind_rules.h"
#include "collector/exec_calls.h"
#include "proc/process_dir.h"

namespace mlbpf {

void ProgramRules::AddFlags(Flags& flags) {
  const std::string forms = ": name:NAME or path:PATH, with * and ?; may be repeated";
  flags.Repeated("--include", "RULE", "Judge only these programs" + forms,
                 [this](const std::string& text) { return Parse(text, include_); });
  flags.Repeated("--exclude", "RULE", "Do not judge these programs" + forms,
                 [this](const std::string& text) { return Parse(text, exclude_); });
}

absl::Status ProgramRules::Parse(const std::string& text, std::vector<Rule>& rules) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  Rule rule = {parts.first == "path", parts.second};
  if ((!rule.is_path && parts.first != "name") || rule.pattern.empty()) {
    return WithHint(absl::InvalidArgumentError("a rule is name:NAME or path:PATH, not " + text),
                    "For the programs below this folder, use: path:.");
  }
  // The kernel gives the path of an executable without links.
  if (rule.is_path && !rule.pattern.starts_with('*')) {
    std::error_code error;
    rule.pattern =
        std::filesystem::weakly_canonical(std::filesystem::absolute(rule.pattern, error), error);
    if (error) return absl::InvalidArgumentError(parts.second + ": " + error.message());
  }
  if (rule.is_path && rule.pattern.ends_with('/')) rule.pattern.pop_back();
  rules.push_back(std::move(rule));
  return absl::OkStatus();
}

// A path stands for the executable alone. A project's script is run by the system's shell.
bool ProgramRules::AnyMatches(const std::vector<Rule>& rules, pid_t pid) {
  if (rules.empty()) return false;
  const std::filesystem::path exe = ProcessDir(pid).ReadLink("exe").value_or("");
  const std::string names[] = {exe.filename(), std::filesystem::path(ExecutedPath(pid)).filename()};
  return std::ranges::any_of(rules, [&](const Rule& rule) {
    const auto matches = [&](const std::string& name) {
      return MatchesWildcards(rule.pattern, name);
    };
    if (rule.is_path) return matches(exe) || MatchesWildcards(rule.pattern + "/*", exe.native());
    return rule.pattern.starts_with('/') ? matches(exe) : std::ranges::any_of(names, matches);
  });
}

ExecPolicy ProgramRules::Choose(pid_t pid) {
  if (AnyMatches(exclude_, pid) || !(include_.empty() || AnyMatches(include_, pid)))
    return ExecPolicy::kFollow;
  has_chosen_ = true;
  return include_.empty() ? ExecPolicy::kJudge : ExecPolicy::kDemand;
}

absl::Status ProgramRules::CheckAnyWasChosen() const {
  if (has_chosen_ || (include_.empty() && exclude_.empty())) return absl::OkStatus();
  return WithHint(absl::NotFoundError("--include and --exclude left no program to judge"),
                  "Run without them to see which programs the command starts");
}

}  // namespace mlbpf
