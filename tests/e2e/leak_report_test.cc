// What a user does with verdicts: reads them, asks why, excuses some and fails a build on the rest.
#include "gmock/gmock.h"
#include "tests/support/toolchain.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test::leak_report_test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

Report TraceCase(const Command& options, const std::string& name) {
  return Trace(options, {Program("leaks/" + name)});
}

Json SiteOfSize(const Json& process, int64_t bytes) {
  for (const Json& site : process["sites"]) {
    if (site["live_bytes"] == bytes) return site;
  }
  throw std::runtime_error("no site holds " + std::to_string(bytes) + " bytes");
}

TEST(LeakReport, LeadsWithTheLargestLossAndPutsIndirectOnesUnderTheirOwner) {
  const Report report = TraceCase({}, "lost_list");
  EXPECT_THAT(report.err, ContainsRegex("2 problems\n\nLEAK .*push .*make_name.*LEAK  999 bytes"));
  const Json head = SiteOfSize(report.process(), 10 * 231);
  EXPECT_EQ(head["owned_losses"].size(), 2);
}

TEST(LeakReport, GivesReachableMemoryOneLine) {
  const Report report = TraceCase({}, "global");
  EXPECT_THAT(report.err, HasSubstr("Also live and reachable: 203 bytes at 2 sites"));
  EXPECT_THAT(report.err, Not(HasSubstr("make_entry")));
}

TEST(Why, FollowsPointersFromANamedGlobal) {
  const Report report = TraceCase({"--why"}, "global");
  const Json why = SiteIn(report.process(), "make_entry")["why"];
  EXPECT_EQ(why["root"], "global g_cache+8 in " + Program("leaks/global"));
  ASSERT_EQ(why["links"].size(), 2);
  EXPECT_EQ(why["links"][0]["size"], 101);
  EXPECT_EQ(why["links"][0]["offset"], 24);
  EXPECT_EQ(why["links"][1]["size"], 102);
  EXPECT_THAT(report.err, AllOf(HasSubstr("held by global g_cache+8"), HasSubstr("at +24")));
  EXPECT_FALSE(SiteIn(report.process(), "lose_control").contains("why"));
}

// This also shows that each of these programs holds its block where it claims to.
TEST(Why, NamesEachKindOfRoot) {
  const std::map<std::string, std::map<int64_t, std::string>> roots = {
      {"stack", {{111, "the stack of thread"}, {112, "the stack or TLS of thread"}}},
      {"register", {{121, "a register of"}, {122, "a register of"}, {123, "a register of"}}},
      {"tls", {{131, "TLS of thread"}, {132, "TLS of thread"}, {133, "TLS of thread"}}},
      {"mmap_region", {{141, "a mapping at 0x"}, {142, "shared memory at 0x"}}},
      {"epoll_data", {{151, "the user data of epoll"}, {152, "the value of a timer"}}},
      {"signal_stack", {{65161, "the sigaltstack of"}, {65162, "the sigaltstack of"}}}};
  for (const auto& [name, by_size] : roots) {
    const Report report = TraceCase({"--why"}, name);
    for (const auto& [size, root] : by_size) {
      EXPECT_THAT(SiteOfSize(report.process(), size)["why"]["root"].get<std::string>(),
                  HasSubstr(root));
    }
  }
}

class Suppressing : public ::testing::Test {
 protected:
  Command Rules(const std::string& text) {
    const std::string path = scratch_ / (std::to_string(++files_) + ".supp");
    EXPECT_TRUE(WriteFile(path, text).ok());
    return {"--suppressions", path};
  }

  TempDir scratch_;
  int files_ = 0;
};

TEST_F(Suppressing, CountsEachRuleAndPassesTheGate) {
  const Report report =
      TraceCase(Rules("\xef\xbb\xbf# Known.\r\n\r\n  leak:^push$\r\nleak:never_called\r\n") +
                    Rules("leak:lose_con*l"),
                "lost_list");
  EXPECT_EQ(report.status, 0) << report.err;
  EXPECT_EQ(report.process()["suppressions"], Json::parse(R"([
      {"rule": "leak:^push$", "blocks": 20, "bytes": 4630},
      {"rule": "leak:never_called", "blocks": 0, "bytes": 0},
      {"rule": "leak:lose_con*l", "blocks": 1, "bytes": 999}])"));
  EXPECT_THAT(report.err, HasSubstr("Suppressed: 999 bytes in 1 block by leak:lose_con*l"));
  EXPECT_THAT(report.err, Not(HasSubstr("LEAK")));
}

TEST_F(Suppressing, LeavesOtherLeaksStanding) {
  const Report report = TraceCase(Rules("leak:lose_control\n"), "lost_cycle");
  EXPECT_EQ(report.status, 23);
  EXPECT_THAT(report.err, HasSubstr("1 problem\n"));
}

TEST_F(Suppressing, RefusesABadFileBeforeTheCommandRuns) {
  const std::map<Command, std::string> refusals = {
      {Rules("leak:a\n\nleek:b\n"), ".supp:3: \"leek:b\" does not start with leak:"},
      {Rules("{\n  name\n  Memcheck:Leak\n}\n"), ".supp:4: \"}\" ends a rule that names no frame"},
      {{"--suppressions", scratch_ / "missing"}, "No such file"},
      {{"--suppressions", scratch_.path()}, "Is a directory"},
      {{"--suppressions", "/dev/zero"}, "larger than"}};
  for (const auto& [options, message] : refusals) {
    const Outcome outcome = Execute(Command{Mlbpf(), "run"} + options + Command{"--", "echo", "x"});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(Suppressing, GeneratedRulesExcuseTheSameRun) {
  const std::map<Command, std::string> rules = {{{Program("leaks/lost_list")}, "leak:^push$\n"},
                                                {{"expr", "1", "+", "2"}, "leak:/expr$\n"}};
  for (const auto& [command, rule] : rules) {
    const Report first = Trace({"--gen-suppressions"}, command);
    ASSERT_EQ(first.status, 23);
    const std::string generated = first.err.substr(first.err.find("\n#"));
    EXPECT_THAT(generated, HasSubstr(rule));
    const Report second = Trace(Rules(generated) + Command{"--gen-suppressions"}, command);
    EXPECT_EQ(second.status, 0) << second.err;
    EXPECT_THAT(second.err, Not(HasSubstr("\n#")));
  }
}

TEST_F(Suppressing, TheRuntimesOwnBlocksAreExcusedUnasked) {
  const Report report = TraceCase({}, "runtime_blocks");
  std::vector<std::string> rules;
  for (const Json& use : report.process()["suppressions"]) rules.push_back(use["rule"]);
  EXPECT_THAT(rules, ::testing::ElementsAre(HasSubstr("_M_refill")));
  EXPECT_THAT(report.err, ::testing::Not(HasSubstr("POSSIBLE LEAK")));
  EXPECT_THAT(report.err, HasSubstr("1 problem\n"));
}

TEST_F(Suppressing, TheGateFollowsFailOnAndErrorExitcode) {
  const Command no_control = Rules("leak:lose_control");
  EXPECT_EQ(TraceCase({"--error-exitcode", "7"}, "global").status, 7);
  EXPECT_EQ(TraceCase({"--fail-on", "errors"}, "global").status, 0);
  EXPECT_EQ(TraceCase(no_control, "interior").status, 0);
  EXPECT_EQ(TraceCase(no_control + Command{"--fail-on", "possibly-lost"}, "interior").status, 23);
  EXPECT_EQ(TraceCase(no_control + Command{"--fail-on", "possibly-lost"}, "global").status, 0);
  EXPECT_EQ(TraceCase(no_control + Command{"--fail-on", "reachable"}, "global").status, 23);
  EXPECT_EQ(Trace({}, {"sh", "-c", Program("leaks/global") + "; exit 5"}).status, 5);
}

TEST(Progress, ShowsOnATerminalOnly) {
  Child parent({Program("leaks/forked_heap"), "1024"});
  parent.AwaitOutput("ready");
  const std::string child = std::to_string(std::stoi(parent.out()));
  Child on_terminal({"script", "-qec", "exec " + Mlbpf() + " attach " + child, "/dev/null"});
  on_terminal.AwaitOutput("Tracing");
  Attachment in_a_file({child});
  parent.Send("go\n");
  parent.AwaitOutput("done");

  EXPECT_THAT(in_a_file.Stop().err, Not(HasSubstr("scanning")));
  on_terminal.Send("\x03");
  on_terminal.AwaitOutput("LEAK");
  EXPECT_THAT(on_terminal.Wait().out, AllOf(ContainsRegex("\rmlbpf: scanning 1.0 GiB: [0-9]+%"),
                                            HasSubstr("\r\x1b[Kforked_heap")));
}

}  // namespace
}  // namespace mlbpf::test::leak_report_test
