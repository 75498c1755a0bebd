// Rules that suppress known leaks, in valgrind's format (valgrind_rules.h) or in LeakSanitizer's:
//
//   # The configuration is read once and never freed.
//   leak:^parse_config$
//   leak:libfontconfig.so
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/valgrind_rules.h"
#include "base/status.h"
#include "model/snapshot.h"

namespace mlbpf {

// LeakSanitizer's rule matches any frame of a stack, and the other only its headline.
inline constexpr char kLeakRule[] = "leak:";
inline constexpr char kSiteRule[] = "site:";

// `pattern` may stand anywhere in `name`, unless ^ or $ ties it to an end. * stands for any text.
bool MatchesPattern(std::string_view pattern, std::string_view name);

// What a rule would suppress: the definitely, indirectly and possibly lost blocks.
Amount Losses(const Site& site);

class Suppressions {
 public:
  // Adds a file's rules, or none of them if one is bad.
  absl::Status Load(const std::string& path);
  // The same for its text. `origin` names it in errors.
  absl::Status Parse(std::string_view text, const std::string& origin);

  // Suppresses each site with losses whose stack has a function, source file or module that a rule
  // matches, and each whose losses all hang from such sites. A group goes by its type. A site of
  // which one of valgrind's rules takes only some verdicts is split in two, and a suppressed bad
  // free is removed. Fills Process::suppressions with every rule of LeakSanitizer's format that was
  // loaded, and with the others that matched.
  void Apply(Process& process) const;

  // These give the rule that suppresses such blocks, or that bad free. Empty if there is none.
  std::string FindRule(const Stack& stack, Verdict verdict) const;
  std::string FindRule(const MemoryError& error) const;
  // Whether that depends on the stack for blocks with this verdict.
  bool NeedsStack(Verdict verdict) const;

  bool empty() const { return rules_.empty() && valgrind_rules_.empty(); }
  // valgrind's rules for the checks that mlbpf does not make.
  int skipped() const { return skipped_; }

 private:
  std::string FindValgrindRule(const Stack& stack, Verdict verdict) const;
  void ApplyValgrindRules(Process& process, SiteId id) const;
  std::map<std::string, Amount> SuppressErrors(Process& process) const;

  std::vector<std::string> rules_;
  std::vector<ValgrindRule> valgrind_rules_;
  int skipped_ = 0;
};

}  // namespace mlbpf
