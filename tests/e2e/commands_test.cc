// The command line: statuses, messages and the options that shape a capture or its report.
#include <csignal>

#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/pid_namespace.h"

namespace mlbpf::test::commands_test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

void ExpectRefusal(const Command& command, int status, const std::string& cause) {
  const Outcome outcome = Execute(command);
  EXPECT_EQ(outcome.status, status) << outcome.err;
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr(cause), testing::MatchesRegex("[^\n]+\n[^\n]+\n")))
      << "one line for the cause and one for the hint";
}

TEST(BadInput, GetsItsCauseAHintAndItsStatus) {
  ExpectRefusal({Mlbpf(), "attach", "2147483647"}, 125, "no process has pid 2147483647");
  ExpectRefusal({Mlbpf(), "attach", "0"}, 2, "0");
  ExpectRefusal({Mlbpf(), "attach"}, 2, "attach needs a process");
  ExpectRefusal({Mlbpf(), "run"}, 2, "run needs a command");
  ExpectRefusal({Mlbpf(), "rnu"}, 2, "rnu");
  ExpectRefusal({Mlbpf(), "run", "--duration", "soon", "--", "true"}, 2, "soon");
  ExpectRefusal({Mlbpf(), "run", "--json", "-", "--", "true"}, 2, "standard output");
  ExpectRefusal({Mlbpf(), "run", "--", "no-such-command"}, 127, "cannot run no-such-command");
  ExpectRefusal({Mlbpf(), "run", "--", SourcePath("LICENSE")}, 126, "Permission denied");
}

const Command kWithoutCapabilities = {"setpriv", "--bounding-set=-all", "--inh-caps=-all"};

TEST(BadInput, WithoutPrivilegeACommandThatMustBeTracedIsNotRun) {
  ExpectRefusal(kWithoutCapabilities + Command{Mlbpf(), "run", "--exact", "--", "echo", "ran"}, 125,
                "root");
}

// Perf uprobes are known by this file, which a private mount hides.
TEST(BadInput, AKernelWithoutUprobesIsNamed) {
  ExpectRefusal({"unshare", "--mount", "sh", "-c",
                 "mount -t tmpfs none /sys/bus/event_source/devices && exec \"$@\"", "sh", Mlbpf(),
                 "run", "--uprobes", "perf", "--", "true"},
                125, "uprobes do not work here");
}

TEST(Doctor, AcceptsThisKernelAndNamesMissingPrivilege) {
  const Outcome healthy = Execute({Mlbpf(), "doctor"});
  EXPECT_EQ(healthy.status, 0) << healthy.out;
  EXPECT_THAT(healthy.out, AllOf(HasSubstr("ok       uprobes"), Not(HasSubstr("MISSING"))));

  const Outcome weak = Execute(kWithoutCapabilities + Command{Mlbpf(), "doctor"});
  EXPECT_EQ(weak.status, 125);
  EXPECT_THAT(weak.out, HasSubstr("MISSING  privilege: this process lacks CAP_SYS_ADMIN"));
}

TEST(Run, PassesOnStreamsAndStatus) {
  Child mlbpf({Mlbpf(), "run", "--", "sh", "-c", "read word; echo $word; exit 7"});
  mlbpf.Send("hello\n");
  const Outcome outcome = mlbpf.Wait();
  EXPECT_EQ(outcome.out, "hello\n");
  EXPECT_EQ(outcome.status, 7);
  EXPECT_EQ(Trace({}, {"sh", "-c", "kill -TERM $$"}).status, 128 + SIGTERM);
}

TEST(Run, FollowsChildrenThroughForkAndExec) {
  const std::string program = Program("core/every_function");
  const Report report = Trace({}, {"sh", "-c", program + " | " + program + "; " + program});
  int found = 0;
  for (const Json& process : report.json["processes"]) {
    if (process["exe"] != program) continue;
    ++found;
    EXPECT_EQ(process["coverage"], "exact");
    EXPECT_EQ(process["totals"]["allocs"], 65);
  }
  EXPECT_EQ(found, 3);
}

TEST(Run, FindsTheLeaksOfTheExample) {
  const Report report = Trace({}, {BuildPath("leaky_example")});
  EXPECT_EQ(report.status, 23);
  EXPECT_THAT(report.err, AllOf(HasSubstr("LEAK"), HasSubstr("leaky.c:")));
}

TEST(Report, TopCutsTheTextButNotTheJsonAndSortChoosesTheFirst) {
  const Command command = {Program("core/every_function")};
  const Report by_size = Trace({"--no-scan", "--top", "1"}, command);
  EXPECT_THAT(by_size.err, AllOf(HasSubstr("UNFREED"), HasSubstr("by_reallocarray"),
                                 Not(HasSubstr("by_many")), HasSubstr("11 more sites")));
  EXPECT_EQ(SiteIn(by_size.process(), "by_many")["live_blocks"], 50);
  EXPECT_FALSE(SiteIn(by_size.process(), "by_many").contains("verdicts"));
  EXPECT_THAT(Trace({"--no-scan", "--top", "1", "--sort", "count"}, command).err,
              AllOf(HasSubstr("by_many"), Not(HasSubstr("by_reallocarray"))));
}

TEST(Attach, EndsAfterItsDurationOrAtSigtermAndLeavesTheTargetRunning) {
  Child target({Program("core/bystander")});
  target.AwaitOutput("started");
  const Outcome timed = Execute(
      {Mlbpf(), "attach", std::to_string(target.pid()), "--duration", "500ms", "--json", "-"});
  EXPECT_EQ(timed.status, 0) << timed.err;
  EXPECT_GE(timed.seconds, 0.5);
  const Json process = Json::parse(timed.out)["processes"][0];
  EXPECT_EQ(process["coverage"], "since-attach");
  EXPECT_GT(SiteIn(process, "stand_by")["allocs"], 0);

  Attachment attachment(target);
  attachment.mlbpf().Signal(SIGTERM);
  EXPECT_EQ(attachment.Wait().process()["ended"], false);
}

TEST(AllPids, NamesTheSitesOfOldAndNewProcessesAndTouchesNothingOutside) {
  std::optional<Child> outside;
  if (getpid() != 1) outside.emplace(Command{Program("core/bystander")}).AwaitOutput("started");
  if (!InOwnPidNamespace()) {
    EXPECT_EQ(outside->Wait().status, 0) << "it had a breakpoint";
    return;
  }
  Child old({Program("core/steady")});
  old.AwaitStep();
  Attachment all(Attachment::AllPids{}, ExcludeThisProgram());
  Child young({Program("processes/shapes"), "leaf"});
  young.AwaitStep();
  Await("probes on both", [&] {
    return Json::parse(all.Ask({"status", "--json", "-"}).out)["processes"]["traced"] == 2;
  });
  young.Wait();
  old.Wait();
  const Report report = all.Stop();
  EXPECT_EQ(SiteIn(report.process("shapes"), "later")["live_bytes"], 2 * 222);
  EXPECT_EQ(report.process("steady")["totals"]["allocs"], 900);
  for (const Json& process : report.json["processes"]) EXPECT_NE(process["command"], "bystander");
}

}  // namespace
}  // namespace mlbpf::test::commands_test
