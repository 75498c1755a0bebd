// Reports on C++ and Rust lead to the program's own code, and so do generated suppressions.
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/capture.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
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

}  // namespace
}  // namespace mlbpf::test::own_code_test
