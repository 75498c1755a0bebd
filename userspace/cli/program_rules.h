// The rules of `run --include` and `--exclude`, which choose the programs that are judged.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "app/command.h"
#include "base/status.h"
#include "collector/launch_options.h"

namespace mlbpf {

class ProgramRules {
 public:
  void AddFlags(Flags& flags);

  // For a process that has just begun a program.
  ExecPolicy Choose(pid_t pid);
  // A run that has judged nothing must not pass for a clean one.
  absl::Status CheckAnyWasChosen() const;

 private:
  struct Rule {
    bool is_path = false;  // Otherwise it is a name.
    std::string pattern;
  };

  static absl::Status Parse(const std::string& text, std::vector<Rule>& rules);
  static bool AnyMatches(const std::vector<Rule>& rules, pid_t pid);

  std::vector<Rule> include_;
  std::vector<Rule> exclude_;
  bool has_chosen_ = false;
};

}  // namespace mlbpf
