// Rules that suppress known leaks, in LeakSanitizer's format:
//
//   # The configuration is read once and never freed.
//   leak:^parse_config$
//   leak:libfontconfig.so
#pragma once

#include <string>
#include <string_view>
#include <vector>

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
  // matches, and each whose losses all hang from such sites. A group goes by its type. Fills
  // Process::suppressions with every rule that was loaded, and with the built-in ones that matched.
  void Apply(Process& process) const;

  bool empty() const { return rules_.empty(); }

 private:
  std::vector<std::string> rules_;
};

}  // namespace mlbpf
