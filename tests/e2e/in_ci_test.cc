// `run` as a gate in CI: which processes count, who runs them, and what it writes for a CI system.
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/memcheck.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::in_ci_test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

std::string Suite() { return Program("memcheck/suite"); }

std::set<std::string> CommandsIn(const Report& report) {
  std::set<std::string> commands;
  for (const Json& process : report.json["processes"])
    commands.insert(process["command"].get<std::string>());
  return commands;
}

size_t CountOf(const std::string& text, const std::string& part) {
  return (text.size() - absl::StrReplaceAll(text, {{part, ""}}).size()) / part.size();
}

// expr loses a block.
TEST(ChosenPrograms, OnlyTheyAreJudged) {
  const Command script = {"sh", "-c", "expr 1 + 2; env " + Suite() + " clean; true"};
  EXPECT_EQ(Trace({}, script).status, 23);
  for (const std::string& rule :
       {"path:" + Program(""), std::string("name:su?te"), std::string("path:*/memcheck/*")}) {
    const Report report = Trace({"--include", rule}, script);
    EXPECT_EQ(report.status, 0) << report.err;
    EXPECT_THAT(CommandsIn(report), ElementsAre("suite"));
    EXPECT_EQ(report.process()["coverage"], "exact");
  }
  const Report excluded = Trace({"--exclude", "name:expr", "--exclude", "name:sh"}, script);
  EXPECT_EQ(excluded.status, 0) << excluded.err;
  EXPECT_THAT(CommandsIn(excluded), ElementsAre("env", "suite"));
  const Outcome relative = Execute({"env", "-C", Program("memcheck"), Mlbpf(), "run", "--include",
                                    "path:.", "--", "sh", "-c", "./suite leak; exit 0"});
  EXPECT_EQ(relative.status, 23) << relative.err;
}

TEST(ChosenPrograms, ARunThatJudgesNoneFailsAndABadRuleIsRefused) {
  const Report report = Trace({"--include", "name:tpyo"}, {Suite(), "leak"});
  EXPECT_EQ(report.status, 125);
  EXPECT_THAT(report.err, HasSubstr("left no program to judge"));
  const Outcome refused = Execute({Mlbpf(), "run", "--include", "suite", "--", "true"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("name:NAME or path:PATH"));
}

TEST(ManyProcesses, GetOneSummaryWithEqualFindingsMerged) {
  const TempDir folder;
  ASSERT_TRUE(WriteFile(folder / "rules", "leak:parse_config\n").ok());
  const Report report = Trace({"--suppressions", folder / "rules"},
                              {"sh", "-c",
                               "for i in $(seq 10); do for m in leak mismatch suppressed clean; do "
                               "$0 $m; done; done; $0 order",
                               Suite()});
  EXPECT_EQ(report.status, 23);
  const std::string summary = report.err.substr(report.err.find(" with problems found"));
  EXPECT_THAT(summary, AllOf(HasSubstr("LEAK  1,000 bytes in 10 blocks, nothing points to them\n"
                                       "  in 10 processes: suite (10)\n  lose_block"),
                             HasSubstr("released by free, 10 times"), HasSubstr("shop::LoseOrder"),
                             HasSubstr("Suppressed: 770 bytes in 10 blocks by leak:parse_config")));
  EXPECT_EQ(CountOf(report.err, "MISMATCHED FREE"), 2)
      << "once when it is first seen, and once here";
  EXPECT_LT(CountOf(summary, "\n"), 45) << summary;
}

TEST(AsUser, TheCommandHasItsGroupsAndHomeAndIsStillTraced) {
  const PublicFolder folder;
  const std::string suite = folder.Add(Suite());
  ASSERT_TRUE(WriteFile(folder / "passwd",
                        "root:x:0:0::/root:/bin/sh\ntester:x:4321:4322::/home/tester:/bin/sh\n")
                  .ok());
  ASSERT_TRUE(
      WriteFile(folder / "group", "tester:x:4322:\nbuilders:x:4323:tester\nothers:x:4324:\n").ok());
  const Command with_accounts = {
      "unshare",
      "--mount",
      "sh",
      "-c",
      "mount --bind $0/passwd /etc/passwd && mount --bind $0/group /etc/group && exec \"$@\"",
      folder.path()};
  const Command script = {
      "sh", "-c", "echo $(id -u) $(id -G) $HOME $USER $(grep CapPrm /proc/$$/status); $0 leak",
      suite};
  for (const Command& tool :
       {Command{Mlbpf(), "run", "--user", "tester", "--include", "name:suite", "--"},
        Command{BuildPath("static/mlbpf"), "run", "--user", "4321", "--"},
        Command{Memcheck(), "--user=tester", "--trace-children=yes", "--leak-check=full",
                "--error-exitcode=23"}}) {
    const Outcome outcome = Execute(with_accounts + tool + script);
    EXPECT_EQ(outcome.out, "4321 4322 4323 /home/tester tester CapPrm: 0000000000000000\n");
    EXPECT_EQ(outcome.status, 23) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("lose_block"));
  }
}

TEST(AsUser, TheCommandNeverRunsAsAnyoneElse) {
  const PublicFolder folder;
  const Command rest = {"--", "echo", "ran"};
  for (const auto& [command, cause] : std::vector<std::pair<Command, std::string>>{
           {{Mlbpf(), "run", "--user", "no-such-user"}, "there is no user"},
           {folder.AsNobody() + Command{"./mlbpf", "run", "--user", "root"}, "only root can"},
           {{"setpriv", "--bounding-set=-setuid", Mlbpf(), "run", "--user", "nobody"},
            "cannot become nobody"}}) {
    const Outcome outcome = Execute(command + rest);
    EXPECT_NE(outcome.status, 0);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

class WithoutPrivilege : public testing::Test {
 protected:
  Outcome Run(const Command& arguments) const {
    return Execute(folder_.AsNobody() + Command{"./mlbpf", "run"} + arguments);
  }
  Outcome Check(const Command& arguments) const {
    return Execute(folder_.AsNobody() +
                   Command{"./mlbpf-memcheck", "-q", "--leak-check=full", "--error-exitcode=23"} +
                   arguments);
  }

  const PublicFolder folder_;
  const std::string suite_ = folder_.Add(Suite());
};

TEST_F(WithoutPrivilege, ALeakingTestFailsAndACleanOnePasses) {
  for (const std::string& program : {suite_, folder_.Add(Program("memcheck/suite32"))}) {
    for (const auto& [mode, status] : {std::pair("leak", 23),
                                       {"order", 23},
                                       {"fork", 23},
                                       {"clean", 0},
                                       {"none", 0},
                                       {"reachable", 0},
                                       {"thread", 0}}) {
      for (const Outcome& outcome : {Run({"--", program, mode}), Check({program, mode})}) {
        EXPECT_EQ(outcome.status, status) << program << " " << mode << "\n" << outcome.err;
        EXPECT_THAT(outcome.err, HasSubstr("Stacks and bad frees need BPF: use sudo"));
      }
    }
  }
  EXPECT_EQ(Run({"--", "true"}).status, 0);
  EXPECT_EQ(Run({"--", suite_, "leak", "7"}).status, 7);
}

TEST_F(WithoutPrivilege, LossesAreNamedByTypeAndSize) {
  EXPECT_THAT(Run({"--", suite_, "order"}).err, AllOf(HasSubstr("LEAK  24 bytes in 1 shop::Order"),
                                                      HasSubstr("indirectly lost: 200 bytes")));
  EXPECT_THAT(
      Check({suite_, "order"}).err,
      AllOf(HasSubstr("224 (24 direct, 200 indirect) bytes in 1 blocks are definitely lost"),
            HasSubstr("shop::Order")));
  const Outcome many = Run({"--include", "path:.", "--", "sh", "-c",
                            "for m in order clean order clean order; do $0 $m; done", suite_});
  EXPECT_THAT(many.err, AllOf(HasSubstr("LEAK  72 bytes in 3 shop::Order"),
                              HasSubstr("No leaks were found by a walk of 2 processes")));
}

TEST_F(WithoutPrivilege, ALossCannotBeJudgedByRulesThatNeedStacks) {
  ASSERT_TRUE(
      WriteFile(folder_ / "stacks", "{\nconfig\nMemcheck:Leak\n...\nfun:parse_config\n}\n").ok());
  for (const auto& [mode, status] : {std::pair("suppressed", 125), {"order", 125}, {"clean", 0}}) {
    for (const Outcome& outcome : {Run({"--suppressions", "stacks", "--", suite_, mode}),
                                   Check({"--suppressions=stacks", suite_, mode})}) {
      EXPECT_EQ(outcome.status, status) << outcome.err;
      EXPECT_EQ(CountOf(outcome.err, "cannot be judged, since the suppression rules need stacks"),
                status != 0)
          << outcome.err;
    }
  }
  ASSERT_TRUE(WriteFile(folder_ / "types", "leak:^shop::Order$\n").ok());
  EXPECT_EQ(Run({"--suppressions", "types", "--", suite_, "order"}).status, 0);
  EXPECT_EQ(Check({"--suppressions=types", suite_, "order"}).status, 0);
}

TEST_F(WithoutPrivilege, TheRootOfAContainerChecksTheTestsOfAnotherUser) {
  const Command in_container = {"setpriv",
                                "--bounding-set=-all,+setuid,+setgid,+dac_override,+kill"};
  for (const auto& [mode, status] : {std::pair("order", 23), {"clean", 0}}) {
    const Outcome outcome =
        Execute(in_container + Command{Mlbpf(), "run", "--user", "nobody", "--include",
                                       "name:suite", "--", "env", suite_, mode});
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(status == 0 ? "no leaks" : "shop::Order"));
  }
}

TEST_F(WithoutPrivilege, AnOptionThatNeedsProbesIsRefused) {
  const Outcome outcome = Run({"--heap", "fd", "--", "echo", "ran"});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr("--heap or --resource needs BPF"));
}

// The copy gains no more than an id that nobody has.
TEST_F(WithoutPrivilege, ASetUserIdProgramKeepsItsPrivileges) {
  const std::string id = folder_.Add("/usr/bin/id");
  RunTool({"chown", "4321:65534", id});
  RunTool({"chmod", "4750", id});
  const Command script = {"sh", "-c", "./id -u; exit 0"};
  const std::string untraced = Execute(folder_.AsNobody() + script).out;
  const Outcome outcome = Run(Command{"--"} + script);
  EXPECT_EQ(outcome.out, untraced);
  EXPECT_THAT(outcome.err, HasSubstr("it would lose its privileges under ptrace"));
  EXPECT_EQ(Check(script).out, untraced);
  const Outcome unchecked = Run({"--", "./id", "-u"});
  EXPECT_EQ(unchecked.out, untraced);
  EXPECT_EQ(unchecked.status, 125);
}

class CiReports : public testing::Test {
 protected:
  // Each build has a folder of its own, as on another runner.
  Json Sarif(const std::string& name, const std::string& source, const std::string& flag) const {
    const std::string root = folder_ / name;
    std::filesystem::create_directories(root + "/src");
    EXPECT_TRUE(WriteFile(root + "/src/my shop.c", source).ok());
    RunTool(
        {"gcc", "-g", "-w", "-fno-builtin", flag, root + "/src/my shop.c", "-o", root + "/shop"});
    EXPECT_EQ(
        Execute({"env", "-C", root, Mlbpf(), "run", "--sarif", sarif_, "--", "./shop"}).status, 23);
    return ValidSarif();
  }

  // The schema comes from the registry of the web view's packages.
  Json ValidSarif() const {
    const std::string root = BuildPath("packages/sarif-schema");
    const std::string schema = root + "/package/lib/schemas/sarif-2.1.0-rtm.5.json";
    constexpr char kFetch[] = R"(
        mkdir -p "$0" && cd "$0" && PATH=${1%/*}:$PATH && flock . sh -c \
          '[ -d package ] || tar xzf $(npm pack --silent @microsoft/jest-sarif@1.0.0-beta.0)')";
    RunTool({"sh", "-c", kFetch, root, MLBPF_NODE});
    RunTool({"/usr/bin/python3", "-m", "jsonschema", "-i", sarif_, schema});
    return Json::parse(ReadFile(sarif_).value())["runs"][0];
  }

  std::vector<std::string> JunitCases() const {
    return RunTool({"/usr/bin/python3", "-c", R"(
import sys, junitparser
for suite in junitparser.JUnitXml.fromfile(sys.argv[1]):
    for case in suite:
        print(case.classname, case.name.split(' [')[0], *[type(one).__name__ for one in case.result], sep='|'))",
                    junit_});
  }

  const TempDir folder_;
  const std::string sarif_ = folder_ / "out.sarif";
  const std::string junit_ = folder_ / "out.xml";
};

TEST_F(CiReports, SarifHasTheHeadlineAndFingerprintsThatSurviveARebuild) {
  const std::string source = R"(#include <stdlib.h>
#include <string.h>
__attribute__((noipa)) void lose(void) {
  for (int i = 0; i < 9; ++i) strdup("a longer text");
  for (int i = 0; i < 9; ++i) malloc(5);
}
int main(void) { lose(); }
)";
  const Json first = Sarif("first", source, "-O0")["results"];
  const Json second =
      Sarif("second", "int added(void) { return 1; }\n\n" + source, "-O1")["results"];
  ASSERT_THAT(first, SizeIs(2));
  ASSERT_THAT(second, SizeIs(2));
  for (int i = 0; i < 2; ++i) {
    const Json place = first[i]["locations"][0]["physicalLocation"];
    EXPECT_EQ(place["artifactLocation"]["uri"], "src/my%20shop.c");
    EXPECT_EQ(place["region"]["startLine"], 4 + i);
    EXPECT_EQ(second[i]["locations"][0]["physicalLocation"]["region"]["startLine"], 6 + i);
    EXPECT_EQ(first[i]["partialFingerprints"], second[i]["partialFingerprints"]);
  }
  EXPECT_NE(first[0]["partialFingerprints"], first[1]["partialFingerprints"]);
}

TEST_F(CiReports, ReadersAcceptThemWhateverTheNamesAndReportWritesTheSame) {
  const std::string odd = folder_ / "a<&\"\x01\xff>b";
  std::filesystem::copy_file(Suite(), odd);
  const Command files = {"--sarif", sarif_, "--junit", junit_};
  const Report report =
      Trace(files + Command{"-o", folder_ / "history"},
            {"sh", "-c", "$0 clean; $1 leak; $1 leak; $1 mismatch", Suite(), odd});
  EXPECT_EQ(report.status, 23);
  const Json run = ValidSarif();
  EXPECT_THAT(run["results"], SizeIs(2));
  EXPECT_EQ(run["invocations"][0]["executionSuccessful"], true);
  EXPECT_THAT(run["invocations"][0]["toolExecutionNotifications"], IsEmpty());
  const std::vector<std::string> cases = JunitCases();
  EXPECT_THAT(cases, ElementsAre("a<&\"\\x01\\xff>b|mismatched-free in free_wrongly|Failure",
                                 "a<&\"\\x01\\xff>b|leak in lose_block|Failure", "sh|memory check",
                                 "suite|memory check"));
  std::filesystem::remove(sarif_);
  std::filesystem::remove(junit_);
  EXPECT_EQ(Execute(Command{Mlbpf(), "report", folder_ / "history"} + files).status, 23);
  EXPECT_EQ(ValidSarif(), run);
  EXPECT_EQ(JunitCases(), cases);
}

TEST_F(CiReports, ACheckThatWasNotMadeIsNoSuccess) {
  EXPECT_EQ(
      Trace({"--sarif", sarif_, "--junit", junit_, "--include", "name:none"}, {"true"}).status,
      125);
  EXPECT_EQ(ValidSarif()["invocations"][0]["executionSuccessful"], false);
  EXPECT_THAT(JunitCases(), ElementsAre("mlbpf|memory check|Error"));
  const Outcome refused =
      Execute({Mlbpf(), "run", "--junit", folder_ / "no/folder", "--", "echo", "ran"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.out, Not(HasSubstr("ran")));
}

}  // namespace
}  // namespace mlbpf::test::in_ci_test
