// mlbpf's lost blocks against valgrind's, on Debian's own programs and on generated ones.
#include <iostream>

#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "tests/support/debian_libraries.h"
#include "tests/support/generated_programs.h"
#include "tests/support/long_form.h"
#include "tests/support/servers.h"
#include "tests/support/toolchain.h"
#include "tests/support/valgrind.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test::valgrind_leaks_test {
namespace {

LossesByCaller AskMlbpf(const Command& command) {
  const Report report = Trace({}, command);
  EXPECT_TRUE(HasVerdicts(report.process())) << report.err;
  return LossesOf(report.process());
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
    LossesByCaller theirs = AskValgrind(command);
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

int64_t Total(const LossesByCaller& losses) {
  int64_t blocks = 0;
  for (const auto& [caller, count] : losses) blocks += count;
  return blocks;
}

// Debian 11's builds load on every later C library.
TEST(StockPrograms, LoseOnEachGlibcWhatValgrindFinds) {
  const std::string root = UnpackedPackages(
      "stock-bullseye",
      {"bash", "coreutils", "diffutils", "findutils", "grep", "sed", "tar", "xz-utils", "libacl1",
       "libattr1", "libgmp10", "liblzma5", "libpcre2-8-0", "libpcre3", "libselinux1", "libtinfo6"},
      "bullseye");
  const TempDir scratch;
  const std::string file = scratch / "lines";
  ASSERT_TRUE(WriteFile(file, "b a\na c\nc d\n").ok());
  const std::vector<Command> commands = {
      {"/usr/bin/expr", "1", "+", "2"},
      {"/usr/bin/sort", file},
      {"/bin/date", "-u", "-d", "@0"},
      {"/usr/bin/tr", "a", "b"},
      {"/bin/tar", "cf", "/dev/null", "--numeric-owner", file},
      {"/usr/bin/tsort", file},
      {"/bin/bash", "-c", "echo hi"},
      {"/bin/ls", "-ln", "/usr"},
      {"/bin/grep", "-E", "a|b", file},
      {"/bin/sed", "s/a/b/", file},
      {"/usr/bin/find", scratch.path(), "-name", "l*"},
      {"/usr/bin/diff", file, "/dev/null"},
      {"/usr/bin/du", "-s", scratch.path()},
      {"/usr/bin/xz", "-T2", "--block-size=4", "-1", "-c", file}};
  int leaking = 0;
  for (Command command : commands) {
    command[0] = root + command[0];
    const int64_t expected =
        Total(AskValgrind(command, {"env", "LD_LIBRARY_PATH=" + LibraryPathIn(root)}));
    leaking += expected > 0;
    std::cout << command[0].substr(root.size()) << ": valgrind " << expected << ", mlbpf";
    for (const std::string suite : kDebianSuites) {
      SCOPED_TRACE(command[0] + " on " + suite);
      const Report report = Trace({}, OnGlibcOf(suite, LibraryPathIn(root)) + command);
      EXPECT_EQ(report.process()["errors"], Json::array()) << report.err;
      EXPECT_EQ(report.process()["dropped_events"], 0);
      EXPECT_TRUE(HasVerdicts(report.process())) << report.err;
      // After Debian 12, the library's compiled form of grep's pattern has three blocks fewer.
      const bool differs = command[0].ends_with("/grep") && (suite == "trixie" || suite == "sid");
      EXPECT_EQ(LostBlocksIn(report.process()), expected - 3 * differs) << report.err;
      std::cout << " " << LostBlocksIn(report.process());
    }
    std::cout << "\n";
  }
  EXPECT_GE(leaking, 5);
}

TEST(GeneratedPrograms, AsManyLossesAreFoundAsByValgrindAndNoOthers) {
  const TempDir scratch;
  int losses = 0;
  int found = 0;
  int found_by_valgrind = 0;
  const int count = ShortOrLong(24, 300);
  for (int seed = 0; seed < count; ++seed) {
    const GeneratedProgram generated = GenerateProgram(seed);
    SCOPED_TRACE(absl::StrJoin(generated.compiler, " ") + "\n" + generated.source);
    ASSERT_TRUE(WriteFile(scratch / "source", generated.source).ok());
    RunTool(generated.compiler + Command{scratch / "source", "-o", scratch / "program"});
    const Report report = Trace({}, {scratch / "program"});
    ASSERT_TRUE(HasVerdicts(report.process())) << report.err;
    EXPECT_EQ(report.process()["errors"], Json::array());
    const int64_t lost = LostBlocksIn(report.process());
    EXPECT_LE(lost, generated.loses) << report.err;
    if (!generated.loses) continue;
    ++losses;
    found += lost;
    const int64_t theirs = Total(AskValgrind({scratch / "program"}));
    found_by_valgrind += theirs;
    if (lost == 0 || theirs == 0) {
      std::cout << "seed " << seed << ": mlbpf " << lost << ", valgrind " << theirs << ": "
                << generated.summary << "\n";
    }
  }
  std::cout << count << " programs with " << losses << " losses: mlbpf found " << found
            << ", and valgrind " << found_by_valgrind << "\n";
  EXPECT_GE(found, found_by_valgrind);
  EXPECT_GT(found_by_valgrind, losses / 2);
}

}  // namespace
}  // namespace mlbpf::test::valgrind_leaks_test
