// The cross-built agents, on emulated boards with Debian's kernels.
#include "tests/support/boards.h"

#include <sched.h>

#include "tests/support/histories.h"

namespace mlbpf::test {
namespace {

using ::testing::HasSubstr;

class OnBoard : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    ASSERT_TRUE(std::filesystem::exists(agent_)) << "Build it with: ./dev build boards";
    const std::string triplet = RunTool({SourcePath("scripts/triplet.sh"), GetParam()}).at(0);
    BuildRouter(triplet + "-", overlay_ + "/opt", scratch_ / "debug");
  }

  Board Boot(const Command& port = {}) const {
    return Board(Command{GetParam(), BuildPath(""), overlay_} + port);
  }

  Command Names() const {
    return {"--sysroot", BuildPath(absl::StrCat("guest/", GetParam(), "/system")), "--debug-dir",
            scratch_ / "debug"};
  }

  // The report of the board's /tmp/capture.
  Report Bring(Board& board) const {
    board.Fetch("/tmp/capture", scratch_ / "capture");
    return {{}, JsonOf(Command{"report", scratch_ / "capture"} + Names())};
  }

  const std::string agent_ = BuildPath(absl::StrCat(GetParam(), "/mlbpf-agent"));
  TempDir scratch_;
  const std::string overlay_ = scratch_ / "overlay";
};

TEST_P(OnBoard, NamesEachFaultOfAStrippedProgram) {
  EXPECT_LT(std::filesystem::file_size(agent_), 8 << 20);
  Board board = Boot();
  const Outcome doctor = board.Run("mlbpf-agent doctor");
  EXPECT_EQ(doctor.status, 0) << doctor.out;
  for (const char* unwind : {"dwarf", "user-space"}) {
    SCOPED_TRACE(unwind);
    const Outcome run = board.Run(absl::StrCat("mlbpf-agent run --check overflow -o /tmp/capture ",
                                               "--unwind ", unwind, " -- /opt/router once"));
    ASSERT_EQ(run.status, 128 + SIGABRT) << run.out;
    ExpectRouterFaults(Bring(board).process());
  }
}

// Their libraries lie at different addresses, which MIPS kernels mix up at a shared probe.
TEST_P(OnBoard, AttachesToBusyProcessesWithoutHarm) {
  Board board = Boot();
  const Outcome outcome = board.Run(
      "/opt/router churn & a=$!; /opt/router churn & b=$!; sleep 0.2; "
      "mlbpf-agent attach $a $b -o /tmp/capture; wait $a && wait $b");
  EXPECT_EQ(outcome.status, 0) << outcome.out;
  const Report report = Bring(board);
  ASSERT_EQ(report.json["processes"].size(), 2) << outcome.out;
  for (const Json& process : report.json["processes"]) {
    EXPECT_EQ(process["coverage"], "since-attach") << process["coverage_reason"];
    EXPECT_GE(process["totals"]["allocs"], 300);
    EXPECT_EQ(process["totals"]["live_blocks"], 0);
    EXPECT_EQ(process["errors"], Json::array());
  }
}

INSTANTIATE_TEST_SUITE_P(Each, OnBoard, ::testing::Values("mipsel", "mips64el", "arm64"),
                         [](const auto& info) { return std::string(info.param); });

using FromInit = OnBoard;

TEST_P(FromInit, FindsALaterLeakAndTheHostShowsItsDiff) {
  ASSERT_EQ(unshare(CLONE_NEWNET), 0);
  RunTool({"ip", "link", "set", "lo", "up"});
  RunTool({"install", "-D", SourcePath("packaging/mlbpf-agent.init.sh"),
           overlay_ + "/etc/init.d/S20mlbpf-agent"});
  std::filesystem::create_directory(overlay_ + "/etc/default");
  ASSERT_TRUE(WriteFile(overlay_ + "/etc/token", "the-token-of-the-board\n").ok());
  // An emulated trap is so slow that the usual budget would allow only short windows.
  ASSERT_TRUE(WriteFile(overlay_ + "/etc/default/mlbpf-agent",
                        "OPTIONS='--listen 0.0.0.0:7464 --plain-http --token-file /etc/token "
                        "--budget 50%'\n")
                  .ok());
  Board board = Boot({"7464"});
  const Command connect = {"--connect", "http://127.0.0.1:7464", "--token-file",
                           overlay_ + "/etc/token"};
  Await("the agent", [&] { return RunMlbpf(Command{"status"} + connect).status == 0; });
  board.Run("/opt/router serve &");

  const std::string history = scratch_ / "board.mlbpf";
  const auto pull = [&] {
    sleep(2);
    RunTool(Command{Mlbpf(), "snapshot"} + connect);
    RunTool(Command{Mlbpf()} + connect + Names() + Command{"-o", history});
    return Report{{}, JsonOf({"report", history})};
  };
  Report first;
  Await("the leak", [&] { return (first = pull()).json.dump().find("lose_packet") != ~0UL; });
  const Json second = SiteIn(pull().process("router"), "lose_packet");
  // Without BTF the registers of a running process cannot be read.
  EXPECT_GT(BlocksJudged(second, "possibly_lost"), 0);
  EXPECT_EQ(LostBlocks(second), 0);

  const Report diff = {{},
                       JsonOf({"diff", history + "@" + first.json["snapshot"].dump(), history})};
  const Json grown = SiteIn(diff.process("router"), "lose_packet");
  EXPECT_EQ(PlacesIn(grown["stack"]), StackOfTheLeak());
  EXPECT_GE(grown["live_blocks"], 2);
  EXPECT_EQ(grown["live_bytes"], 100 * grown["live_blocks"].get<int>());

  EXPECT_EQ(board.Run("/etc/init.d/S20mlbpf-agent stop").status, 0);
  EXPECT_EQ(board.Run("/etc/init.d/S20mlbpf-agent status").status, 3);
  EXPECT_EQ(board.Run("pidof router").status, 0);
  EXPECT_THAT(board.Run("cat /var/log/messages").out, HasSubstr("Watching every process"));
}

INSTANTIATE_TEST_SUITE_P(Mipsel, FromInit, ::testing::Values("mipsel"));

using FullProgram = OnBoard;

TEST_P(FullProgram, NamesEachFaultByItself) {
  RunTool({"install", "-D", BuildPath("arm64-static/static/mlbpf"), overlay_ + "/usr/bin/mlbpf"});
  RunTool({"cp", "-a", scratch_ / "debug", overlay_});
  Board board = Boot();
  const Outcome run = board.Run(
      "mlbpf run --check overflow --debug-dir /debug --json /tmp/report -- /opt/router once");
  ASSERT_EQ(run.status, 128 + SIGABRT) << run.out;
  board.Fetch("/tmp/report", scratch_ / "report");
  ExpectRouterFaults(Json::parse(ReadFile(scratch_ / "report").value())["processes"][0]);
}

INSTANTIATE_TEST_SUITE_P(Arm64, FullProgram, ::testing::Values("arm64"));

}  // namespace
}  // namespace mlbpf::test
