// The commands in the README's table.
#pragma once

#include <regex>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "tests/support/paths.h"

namespace mlbpf::test {

// Those of the rows that are about the service, or those of all other rows.
inline std::vector<std::string> ReadmeCommands(bool of_the_service) {
  const std::string readme = ReadFile(SourcePath("README.md")).value();
  const std::regex quoted("`([^`]+)`");
  std::vector<std::string> commands;
  bool in_table = false;
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(readme, '\n'))) {
    in_table = line == "| To | Type |" || (in_table && !line.empty());
    if (!in_table || (line.find("service") != line.npos) != of_the_service) continue;
    for (std::sregex_iterator match(line.begin(), line.end(), quoted), end; match != end; ++match) {
      commands.push_back((*match)[1]);
    }
  }
  return commands;
}

}  // namespace mlbpf::test
