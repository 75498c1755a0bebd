#include "app/policy_flags.h"

#include <map>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace mlbpf {
namespace {

absl::Status ParseBudget(absl::string_view text, MonitorPolicy& policy) {
  double percent = 0;
  if (!absl::ConsumeSuffix(&text, "%") || !absl::SimpleAtod(text, &percent) ||
      !(percent > 0 && percent <= 100)) {
    return absl::InvalidArgumentError("a budget is a percentage above 0 and up to 100, such as 2%");
  }
  policy.budget = percent / 100;
  return absl::OkStatus();
}

absl::Status ParseRule(const std::string& text, Selection& selection) {
  const std::pair<std::string, std::string> rule = absl::StrSplit(text, absl::MaxSplits(':', 1));
  const std::map<std::string, std::vector<std::string>*> lists = {
      {"name", &selection.names},
      {"unit", &selection.units},
      {"cgroup", &selection.cgroups},
      {"container", &selection.containers},
      {"pod", &selection.pods}};
  if (!lists.contains(rule.first) || rule.second.empty()) {
    return WithHint(
        absl::InvalidArgumentError("a rule is name:NAME, unit:UNIT or cgroup:PATH, not " + text),
        "It may also be container:NAME or pod:NAME.");
  }
  lists.at(rule.first)->push_back(rule.second);
  return absl::OkStatus();
}

}  // namespace

void AddBudgetFlag(Flags& flags, std::optional<MonitorPolicy>* policy) {
  flags.Option("--budget", "PERCENT",
               "Sample as the service does, within this slowdown, in place of tracing every call",
               [policy](const std::string& text) { return ParseBudget(text, policy->emplace()); });
}

void AddPolicyFlags(Flags& flags, MonitorPolicy* policy) {
  flags.Option("--budget", "PERCENT", "The slowdown allowed for each process and the machine (2%)",
               [policy](const std::string& text) { return ParseBudget(text, *policy); });
  const auto add_rule = [&](const char* name, const std::string& help, Selection* selection) {
    flags.Repeated(
        name, "RULE",
        help + ": name:NAME, unit:UNIT, cgroup:PATH, container:NAME or pod:NAME; may be repeated",
        [selection](const std::string& text) { return ParseRule(text, *selection); });
  };
  add_rule("--include", "Probe only these", &policy->include);
  add_rule("--exclude", "Never probe these", &policy->exclude);
  add_rule("--pin", "Trace these all the time, whatever it costs", &policy->pin);
  flags.Duration("--min-age", "Leave younger processes alone (1s)", &policy->min_age);
  flags.Integer("--max-probed", "Processes that are traced at once (32; 8 with perf uprobes)", 0,
                1000, &policy->max_probed);
}

}  // namespace mlbpf
