// Runs mlbpf-memcheck and valgrind alike, and reads their text.
#pragma once

#include <filesystem>
#include <regex>
#include <set>
#include <string>

#include "tests/support/child.h"
#include "tests/support/paths.h"

namespace mlbpf::test {

inline std::string Memcheck() { return BuildPath("mlbpf-memcheck"); }

// The lines that `pattern` matches, without their pids and the numbers of their loss records.
inline std::multiset<std::string> LinesLike(const std::string& log, const std::string& pattern) {
  const std::regex line("==\\d+== +(.*?)(?: in loss record .*)?\n");
  const std::regex wanted(pattern);
  std::multiset<std::string> lines;
  for (std::sregex_iterator match(log.begin(), log.end(), line), end; match != end; ++match) {
    if (std::regex_search((*match)[1].str(), wanted)) lines.insert((*match)[1]);
  }
  return lines;
}

inline std::multiset<std::string> LossRecords(const std::string& log) {
  return LinesLike(log, "blocks are ");
}

// Copies of mlbpf and of test programs that any user can run.
class PublicFolder : public TempDir {
 public:
  PublicFolder() {
    std::filesystem::permissions(path(), std::filesystem::perms::all);
    Add(Mlbpf());
    std::filesystem::create_symlink("mlbpf", *this / "mlbpf-memcheck");
  }

  std::string Add(const std::filesystem::path& program) const {
    std::filesystem::copy_file(program, *this / program.filename());
    return *this / program.filename();
  }
  // It goes before a command, which then runs here with no capability at all.
  Command AsNobody() const {
    return {"env",
            "-C",
            path(),
            "HOME=/nonexistent",
            "setpriv",
            "--reuid=65534",
            "--regid=65534",
            "--clear-groups",
            "--inh-caps=-all"};
  }
};

}  // namespace mlbpf::test
