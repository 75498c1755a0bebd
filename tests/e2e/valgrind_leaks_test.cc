// mlbpf's lost blocks against valgrind's, on Debian's own programs.
#include <iostream>
#include <map>
#include <regex>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "tests/support/toolchain.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test::valgrind_leaks_test {
namespace {

// Lost blocks by the allocator's caller. Valgrind loads a program elsewhere, so a caller is known
// by its return address within its page.
using Losses = std::map<uint64_t, int64_t>;
constexpr uint64_t kPage = 4096;

Losses AskValgrind(const Command& command) {
  const Outcome outcome =
      Execute(Command{"valgrind", "--leak-check=full", "--show-leak-kinds=definite,indirect",
                      "--run-libc-freeres=no", "--run-cxx-freeres=no", "--read-inline-info=no"} +
              command);
  EXPECT_NE(outcome.err.find("HEAP SUMMARY"), std::string::npos) << outcome.err;
  const std::regex record("bytes in ([0-9]+) blocks are (definitely|indirectly) lost");
  const std::regex caller("by 0x([0-9A-F]+): ");
  Losses losses;
  int64_t blocks = 0;
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(outcome.err, '\n'))) {
    std::smatch match;
    if (std::regex_search(line, match, record)) {
      blocks = std::stoll(match[1]);
    } else if (blocks != 0 && std::regex_search(line, match, caller) &&
               line.find("vgpreload") == line.npos) {
      losses[(std::stoull(match[1], nullptr, 16) + 1) % kPage] += std::exchange(blocks, 0);
    }
  }
  return losses;
}

Losses AskMlbpf(const Command& command) {
  const Report report = Trace({}, command);
  EXPECT_TRUE(HasVerdicts(report.process())) << report.err;
  Losses losses;
  for (const Json& site : LeakingSites(report.process())) {
    const std::string offset = site["stack"][0]["offset"];
    losses[std::stoull(offset, nullptr, 16) % kPage] += LostBlocks(site);
  }
  return losses;
}

TEST(StockPrograms, NineInTenOfValgrindsLostBlocksAreFoundAndNoOthers) {
  const TempDir scratch;
  const std::string file = scratch / "lines";
  ASSERT_TRUE(WriteFile(file, "b a\na c\nc d\n").ok());
  const std::vector<Command> commands = {{"expr", "1", "+", "2"},
                                         {"sort", file},
                                         {"date", "-u", "-d", "@0"},
                                         {"gcc", "--version"},
                                         {"tr", "a", "b"},
                                         {"tar", "cf", "/dev/null", file},
                                         {"tsort", file},
                                         {"stat", "/"},
                                         {"bash", "-c", "echo hi"},
                                         {"sqlite3", ":memory:", "select 1"},
                                         {"ls", "-l", "/usr"},
                                         {"grep", "-E", "a|b", file}};
  int leaking = 0;
  double shares = 0;
  for (const Command& command : commands) {
    Losses theirs = AskValgrind(command);
    int64_t total = 0;
    for (const auto& [caller, blocks] : theirs) total += blocks;
    int64_t found = 0;
    for (const auto& [caller, blocks] : AskMlbpf(command)) {
      EXPECT_LE(blocks, theirs[caller]) << command[0] << " at " << std::hex << caller;
      found += std::min(blocks, theirs[caller]);
    }
    std::cout << absl::StrJoin(command, " ") << ": " << found << " of " << total << "\n";
    if (total == 0) continue;
    ++leaking;
    shares += static_cast<double>(found) / total;
  }
  ASSERT_GE(leaking, 6);
  EXPECT_GE(shares / leaking, 0.9);
}

}  // namespace
}  // namespace mlbpf::test::valgrind_leaks_test
