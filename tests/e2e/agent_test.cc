// The agent, built for this machine, and the way of its snapshots into a history.
#include <csignal>

#include "tests/support/boards.h"
#include "tests/support/histories.h"
#include "tests/support/listening.h"
#include "tests/support/pid_namespace.h"

namespace mlbpf::test::agent_test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::string AgentPath() { return BuildPath("mlbpf-agent"); }

class Agent : public HistoryTest {
 protected:
  Agent() { BuildRouter("", scratch_ / "board", scratch_ / "debug"); }

  void Capture(const Command& launcher = {}) {
    const Outcome outcome = Execute(launcher + Command{AgentPath(), "run", "--check", "overflow",
                                                       "-o", capture_, "--", router_, "once"});
    ASSERT_EQ(outcome.status, 128 + SIGABRT) << outcome.err;
  }

  Command Listen() const { return {"--listen", "127.0.0.1:0", "--token-file", keys_.token()}; }
  Command Connect(Child& agent) const {
    return {"--connect", UrlOf(agent), "--token-file", keys_.token()};
  }

  const std::string router_ = scratch_ / "board/router";
  const std::string capture_ = scratch_ / "capture";
  Command names_ = {"--debug-dir", scratch_ / "debug"};
  const Credentials keys_;
};

TEST_F(Agent, ItsFileBecomesAnOrdinaryHistory) {
  Capture();
  // A sysroot with the stripped files must not hide the whole ones.
  names_ = names_ + Command{"--sysroot", "/"};
  for (const char* news : {"1 new snapshot", "0 new snapshots"}) {
    EXPECT_THAT(RunMlbpf(Command{"--connect", capture_, "-o", history_} + names_).out,
                HasSubstr(news));
  }
  std::filesystem::remove_all(scratch_ / "debug");
  ExpectRouterFaults(JsonOf({"report", history_})["processes"][0]);
  EXPECT_THAT(RunMlbpf({"export", history_, "--format", "folded", "-o", "-"}).out,
              HasSubstr("main;handle;lose_packet;copy_header 300"));
}

TEST_F(Agent, ProvesLossAtExitWithoutBtf) {
  Capture({"unshare", "--mount", "sh", "-c", "mount -t tmpfs none /sys/kernel/btf && exec \"$@\"",
           "sh"});
  ExpectRouterFaults(JsonOf(Command{"report", capture_} + names_)["processes"][0]);
}

TEST_F(Agent, AFileOfAnotherBuildIsRefused) {
  Capture();
  BuildRouter("", scratch_ / "other", scratch_ / "debug", {"-fstack-protector-all"});
  const std::string ran = BuildIdOf(scratch_ / "board/libpackets.so");
  std::filesystem::remove_all(scratch_ / "board");
  const Outcome outcome = RunMlbpf(Command{"report", capture_} + names_);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("libpackets.so is refused"), HasSubstr(ran),
                                 HasSubstr(BuildIdOf(scratch_ / "debug/libpackets.so"))));
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("LEAK"), ::testing::Not(HasSubstr("libpackets.c"))));
}

TEST_F(Agent, ACutOrForeignFileIsRefusedByName) {
  Capture();
  std::filesystem::resize_file(capture_, std::filesystem::file_size(capture_) - 5);
  for (const auto& [path, cause] : {std::pair(capture_, "cut off"), {router_, "not a capture"}}) {
    const Outcome outcome = RunMlbpf({"--connect", path, "-o", history_});
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, AllOf(HasSubstr(path), HasSubstr(cause)));
    EXPECT_FALSE(std::filesystem::exists(history_));
  }
  EXPECT_THAT(Execute({AgentPath(), "run", "-o", router_, "--", "true"}).err,
              HasSubstr("will not be replaced"));
}

TEST_F(Agent, PastItsMemoryItCountsDrops) {
  Execute({AgentPath(), "run", "--memory", "8MiB", "-o", capture_, "--", Program("core/hoard"),
           "100000"});
  const Json process = JsonOf({"report", capture_})["processes"][0];
  EXPECT_GT(process["dropped_events"], 50'000);
  EXPECT_EQ(process["errors"], Json::array());
  EXPECT_EQ(LeakingSites(process).size(), 0);
}

TEST_F(Agent, NeedsItsTokenAndKeepsItOffTheOpenNetwork) {
  EXPECT_THAT(Execute({AgentPath(), "run", "--listen", "127.0.0.1:0", "--", "true"}).err,
              HasSubstr("needs a token"));
  EXPECT_THAT(Execute({AgentPath(), "run", "--listen", "192.0.2.1:0", "--token-file", keys_.token(),
                       "--", "true"})
                  .err,
              HasSubstr("--plain-http"));
  Child agent(Command{AgentPath(), "run"} + Listen() + Command{"--", "cat"});
  const Outcome outcome =
      RunMlbpf({"snapshot", "--connect", UrlOf(agent), "--token-file", keys_.read_token()});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("token"));
}

TEST_F(Agent, KeepsSnapshotsForAnAbsentClientAndShowsAGap) {
  Child target({Program("service/wide")});
  target.AwaitStep();
  Child agent(Command{AgentPath(), "attach", std::to_string(target.pid()), "--memory", "8MiB",
                      "--no-scan"} +
              Listen());
  const Command connect = Connect(agent);
  const auto snapshot = [&] { RunTool(Command{Mlbpf(), "snapshot"} + connect); };
  const auto pull = [&] { return RunMlbpf(connect + Command{"-o", history_}); };
  for (int i = 0; i < 3; ++i) snapshot();
  EXPECT_THAT(pull().out, HasSubstr("Pulled 3 new snapshots."));

  target.Step();
  target.Step();
  target.AwaitOutput("allocations");
  int taken = 0;
  Await("the buffer to overflow", [&] {
    snapshot();
    ++taken;
    return JsonOf(Command{"status"} + connect)["oldest_snapshot"] == 6;
  });
  EXPECT_THAT(pull().out, HasSubstr(absl::StrCat(taken - 2, " new snapshots, and missed 2")));
  EXPECT_EQ(JsonOf({"report", At("4")})["missed_snapshots"], 2);
  EXPECT_THAT(RunMlbpf({"history", history_}).out, HasSubstr("after a gap of 2 snapshots"));
}

TEST_F(Agent, WatchesEveryProcessAndObeysCtl) {
  if (!InOwnPidNamespace()) return;
  Child target({router_, "serve"});
  Child agent(Command{AgentPath(), "--all-pids", "--include", "name:nothing"} + Listen());
  const Command connect = Connect(agent);
  const auto router = [&] {
    RunTool(Command{Mlbpf(), "snapshot"} + connect);
    return Json(Report{{}, JsonOf(Command{"report"} + connect + names_)}.process("router"));
  };
  EXPECT_EQ(router()["coverage"], "counters");
  RunTool(Command{Mlbpf(), "ctl", "add", std::to_string(target.pid())} + connect);
  std::vector<Json> leaks;
  Await("a proven loss", [&] { return !(leaks = LeakingSites(router())).empty(); });
  EXPECT_EQ(PlacesIn(leaks[0]["stack"]), StackOfTheLeak());
  RunTool(Command{Mlbpf(), "ctl", "quit"} + connect);
  EXPECT_EQ(agent.Wait().status, 0);
}

}  // namespace
}  // namespace mlbpf::test::agent_test
