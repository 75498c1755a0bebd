// Reports on C++ and Rust lead to the program's own code, and so do generated suppressions.
#include <filesystem>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/capture.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
#include "tests/support/tmux.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::own_code_test {
namespace {

using absl::StrCat;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class OwnCode : public testing::Test {
 protected:
  std::string BuildRust(const Command& options) {
    RunTool(Command{"/usr/bin/rustc", SourcePath("tests/programs/reports/ledger.rs"), "-o",
                    dir_ / "ledger"} +
            options);
    return dir_ / "ledger";
  }

  // The program has one more leak when it gets an argument.
  void ExpectRulesHideOnlyWhatIsKnown(const std::string& program, const std::string& rule) {
    const Report first = Trace({"--gen-suppressions"}, {program});
    const std::string rules = first.err.substr(first.err.find("\n#"));
    EXPECT_THAT(rules, HasSubstr(rule));
    ASSERT_TRUE(WriteFile(dir_ / "rules", rules).ok());
    EXPECT_EQ(Trace({"--suppressions", dir_ / "rules"}, {program}).status, 0) << rules;
    const Report later = Trace({"--suppressions", dir_ / "rules"}, {program, "new"});
    EXPECT_EQ(later.status, 23) << rules;
    EXPECT_THAT(later.err, HasSubstr("brand_new"));
  }

  TempDir dir_;
};

void ExpectNarrow(const std::string& report) {
  for (const absl::string_view line : absl::StrSplit(report, '\n'))
    EXPECT_LE(line.size(), 160) << line;
}

TEST_F(OwnCode, LeadsInCxxAndOneLineIsOneFinding) {
  const std::string program =
      Compile({"g++", "-O0", "-g"}, "reports/containers.cc", dir_ / "containers");
  const auto line = [](const char* mark) {
    return StrCat("containers.cc:", LineOf("reports/containers.cc", mark));
  };
  const std::string report = Trace({}, {program}).err;
  ExpectNarrow(report);
  EXPECT_THAT(report, HasSubstr("exact: 2 problems\n"));
  EXPECT_THAT(report, ContainsRegex(
                          StrCat("in 60 blocks, nothing points to them\n  shop::lose_index.int. +",
                                 line("index"), ", via std::make_unique<...>\n")));
  EXPECT_THAT(report,
              AllOf(ContainsRegex("in 30 blocks called from\n    shop::open_day"),
                    ContainsRegex("in 20 blocks called from\n    shop::close_day"),
                    ContainsRegex("in 10 blocks called from\n    std::function<...>::operator.. "
                                  "+.[0-9] library frames.\n    main ")));
  EXPECT_THAT(report,
              ContainsRegex(StrCat("indirectly lost: [^\n]* from [^\n]*shop::fill_index[^\n]*",
                                   line("fill"))));
  EXPECT_THAT(report,
              ContainsRegex(StrCat("them\n  main +", line("text"), ", via [_a-zA-Z]*asprintf\n")));

  const Report all = Trace({"--all"}, {program});
  EXPECT_THAT(all.err,
              AllOf(HasSubstr("std::_Function_handler<"), HasSubstr("std::char_traits<char>")));
  ExpectRulesHideOnlyWhatIsKnown(program, "\nsite:^main$\n");
}

TEST_F(OwnCode, LeadsInRustWhoseLiveHashTablesAreReachable) {
  for (const Command& options : {Command{"-g"}, Command{"-O"}}) {
    const std::string program = BuildRust(options);
    const Report report = Trace({}, {program});
    ExpectNarrow(report.err);
    EXPECT_THAT(report.err, AllOf(HasSubstr("exact: 1 problem\n"),
                                  ContainsRegex("nothing points to them\n  ledger::known "),
                                  Not(HasSubstr("lang_start"))));
    for (const Json& site : report.process()["sites"])
      EXPECT_EQ(site["verdicts"]["possibly_lost"]["blocks"], 0);
    ExpectRulesHideOnlyWhatIsKnown(program, "\nleak:^ledger::known$\n");
  }
}

TEST_F(OwnCode, PossibleLossesAreOneLineUnlessAskedFor) {
  const Command program = {Program("leaks/interior")};
  EXPECT_THAT(Trace({}, program).err,
              AllOf(HasSubstr("\nAlso held only by pointers into their middle: "),
                    Not(HasSubstr("POSSIBLE LEAK"))));
  for (const Command& options : {Command{"--all"}, Command{"--fail-on", "possibly-lost"}})
    EXPECT_THAT(Trace(options, program).err, HasSubstr("POSSIBLE LEAK"));
}

TEST_F(OwnCode, TheFieldsOfAProtobufMessageAreReachable) {
  const Report report = Trace({"--fail-on", "lost,possibly-lost"}, {Program("reports/messages")});
  EXPECT_EQ(report.status, 0) << report.err;
  EXPECT_GT(report.process()["totals"]["live_blocks"], 300);
}

TEST_F(OwnCode, StacksFitATerminal) {
  const std::string program =
      Compile({"g++", "-O0", "-g"}, "reports/containers.cc", dir_ / "containers");
  Trace({"-o", dir_ / "history"}, {program});
  const Tmux terminal(
      {"sh", "-c", R"(read -r line; exec "$0" report "$1")", Mlbpf(), dir_ / "history"});
  terminal.Resize(60, 100);
  terminal.Press({"Enter"});
  const std::string screen = terminal.AwaitText("ended with 23");
  EXPECT_THAT(screen, ContainsRegex("\n  shop::lose_index.int. +containers.cc:[0-9]+\n"));
  EXPECT_THAT(screen, ContainsRegex("\n    std::[^\n]*operator[^\n]* library frames.\n"));
}

// The file is saved as on Windows, and its line tries to clear the screen.
TEST_F(OwnCode, TheHeadlinesCodeIsShownIfTheReaderMayOpenIt) {
  namespace fs = std::filesystem;
  const std::string source = dir_ / "leak.c";
  ASSERT_TRUE(
      WriteFile(source,
                "#include <stdlib.h>\r\nint main(void) {\r\n"
                "\tfor (int i = 0; i < 9; i++) (void)!malloc(33); /* secret \x1b[2J */\r\n}\r\n")
          .ok());
  RunTool({"gcc", "-g", "-fno-builtin", source, "-o", dir_ / "leak"});
  fs::permissions(dir_.path(), fs::perms::others_exec, fs::perm_options::add);
  const auto report = [&](const Command& environment) {
    return Execute(Command{"env", "-u", "SUDO_UID", "-u", "SUDO_GID"} + environment +
                   Command{Mlbpf(), "run", "--json", dir_ / "json", "--", dir_ / "leak"})
        .err;
  };
  const std::string code =
      "\n  3 | for (int i = 0; i < 9; i++) (void)!malloc(33); /* secret \\x1b[2J */\n";
  fs::permissions(source, static_cast<fs::perms>(0644));
  EXPECT_THAT(report({}), HasSubstr(code));
  EXPECT_THAT(*ReadFile(dir_ / "json"), Not(HasSubstr("secret")));

  fs::permissions(source, static_cast<fs::perms>(0640));
  for (const Command& caller :
       {Command{}, Command{"SUDO_UID=0", "SUDO_GID=0"}, Command{"SUDO_UID=4321"}})
    EXPECT_THAT(report(caller), AllOf(HasSubstr("leak.c:3"), Not(HasSubstr("secret"))));
  ASSERT_EQ(chown(source.c_str(), 4321, 0), 0);
  EXPECT_THAT(report({"SUDO_UID=4321"}), HasSubstr(code));
  RunTool({"touch", "-d", "tomorrow", source});
  EXPECT_THAT(report({"SUDO_UID=4321"}), HasSubstr("(the file is newer than the program)"));
}

TEST_F(OwnCode, LeadsInStockPrograms) {
  ASSERT_TRUE(WriteFile(dir_ / "words", "pear\napple\n").ok());
  for (const Command& command : std::vector<Command>{{"/usr/bin/sort", dir_ / "words"},
                                                     {"/usr/bin/tsort", dir_ / "words"},
                                                     {"/usr/bin/perl", "-e", "1"}}) {
    const std::string report = Trace({}, command).err;
    ExpectNarrow(report);
    const std::string name = command[0].substr(command[0].rfind('/') + 1);
    const std::vector<std::string> lines = absl::StrSplit(report, '\n');
    ASSERT_THAT(lines.at(2), testing::StartsWith("LEAK  ")) << report;
    for (size_t i = 0; i + 1 < lines.size(); ++i) {
      if (lines[i].starts_with("LEAK  ")) {
        EXPECT_THAT(lines[i + 1], HasSubstr("  " + name + "+0x"));
      }
    }
    EXPECT_THAT(report, HasSubstr(command[0] + ". Install its -dbgsym or -debuginfo package"));
  }
}

TEST_F(OwnCode, ADenseHeapOfTinyBlocksIsNotFragmented) {
  const Report report = Trace({}, {Program("reports/dense_heap")});
  EXPECT_EQ(report.process()["totals"]["live_blocks"], 100'000);
  EXPECT_THAT(report.err, Not(HasSubstr("FRAGMENTED")));
}

}  // namespace
}  // namespace mlbpf::test::own_code_test
