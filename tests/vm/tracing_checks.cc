// `run`, `attach` and `--all-pids --exact`, while the service is stopped.
#include <csignal>

#include "absl/strings/str_cat.h"
#include "tests/vm/guest.h"

namespace mlbpf::test {
namespace {

using ::testing::HasSubstr;

using Running = InGuest;
using Attaching = InGuest;
using Exact = InGuest;

void ExpectOneRequestEach(const Report& report, const std::vector<pid_t>& pids) {
  std::vector<pid_t> traced;
  for (const Json& process : report.json["processes"]) {
    if (process["command"] != "on_signal") continue;
    traced.push_back(process["pid"]);
    EXPECT_EQ(process["coverage"], "since-attach");
    EXPECT_EQ(Served(process), Server::kOneRequest) << "pid " << process["pid"];
  }
  EXPECT_THAT(traced, ::testing::UnorderedElementsAreArray(pids));
}

TEST_F(Running, DoctorAcceptsTheKernel) {
  const Outcome outcome = Execute({Mlbpf(), "doctor"});
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr(OnLinux61() ? "perf uprobes" : "uprobe_multi"));
}

TEST_F(Running, CountsSeveralHeapsWithFullStacks) {
  const Report report =
      Trace({"--resource", "lease:open=lease_take,close=lease_return,weight=arg2"},
            {Program("heaps/leases"), "weights"});
  ExpectFlawless(report);
  EXPECT_EQ(report.process()["coverage"], "exact");
  EXPECT_EQ(CountsIn(report.process(), "take_heavy", "lease"), (Counts{4, 0, 400}));
  EXPECT_EQ(CountsIn(report.process(), "take_and_return", "lease"), (Counts{5, 5, 0}));
  const Json pool = SiteIn(report.process(), "lease_take");
  EXPECT_EQ(pool.at("verdicts")["reachable"]["bytes"], 4096);
  EXPECT_THAT(Functions(pool["stack"]), ::testing::IsSupersetOf({"take_heavy", "main", "_start"}));
}

TEST_F(Running, SeesEveryThread) {
  const Report report = Trace({}, {Program("heaps/aged_blocks"), "0", "100"});
  ExpectFlawless(report);
  EXPECT_EQ(SitesIn(report.process(), "make_old").size(), 2);  // With the buffer of printf.
  EXPECT_EQ(CountsIn(report.process(), "make_many", "malloc"), (Counts{100, 100, 0}));
}

TEST_F(Running, AKillForLackOfMemoryIsAFindingUnderRunAndAttach) {
  Write("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
  const Command hog = InCgroup("tight", {Program("guest/hog"), "2048"});
  Write("/sys/fs/cgroup/tight/memory.max", "16M");
  const Report run = Trace({"-o", "/run/killed.mlbpf"}, hog);
  EXPECT_EQ(run.status, 128 + SIGKILL);
  EXPECT_EQ(run.process("hog")["outcome"]["findings"], Json({"out-of-memory"})) << run.err;
  EXPECT_EQ(Execute({Mlbpf(), "report", "/run/killed.mlbpf"}).status, 23);

  Child target(hog);
  target.AwaitStep();
  Attachment attachment(target);
  target.Wait();
  const Report attach = attachment.Wait();
  EXPECT_EQ(attach.status, 23);
  EXPECT_THAT(attach.out, HasSubstr("killed for lack of memory"));
}

TEST_F(Attaching, TakesAUnitAndACgroupWithThoseBelowItButNotTheirNamesakes) {
  Server billing = Server::AsUnit("billing");
  Server billing2 = Server::AsUnit("billing2");
  Server top = Server::AsChild("top", "jobs");
  Server below = Server::AsChild("below", "jobs/night");
  Server beside = Server::AsChild("beside", "jobs2");
  Attachment attachment({"--unit", "billing", "--cgroup", "/sys/fs/cgroup/jobs"});
  for (Server* server : {&billing, &billing2, &top, &below, &beside}) server->Serve();

  const Report report = attachment.Stop();
  ExpectOneRequestEach(report, {billing.pid(), top.pid(), below.pid()});
  EXPECT_EQ(report.json["processes"].size(), 3);
  EXPECT_EQ(report.status, 23) << report.out << report.err;
  for (Server* server : {&billing, &top, &below}) {
    EXPECT_FALSE(HasBreakpoints(server->pid()));
    server->Serve();
  }
}

TEST_F(Attaching, WaitsForAUnitAndForAProcessToBeMovedIntoACgroup) {
  Server moved = Server::AsChild("moved");
  Attachment attachment({"--unit", "late.service", "--cgroup", "/later", "--wait"});
  Server late = Server::AsUnit("late");
  RunTool(InCgroup("later", {"true"}));
  Write("/sys/fs/cgroup/later/cgroup.procs", absl::StrCat(moved.pid()));
  for (const Server* server : {&late, &moved}) {
    attachment.mlbpf().AwaitOutput(absl::StrCat("Tracing pid ", server->pid(), "."));
  }
  attachment.CatchUp();
  late.Serve();
  moved.Serve();
  ExpectOneRequestEach(attachment.Stop(), {late.pid(), moved.pid()});
}

TEST_F(Attaching, RefusesAUnitThatIsNotRunning) {
  const Outcome outcome = Execute({Mlbpf(), "attach", "--unit", "absent"});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, ::testing::AllOf(HasSubstr("absent.service"), HasSubstr("--wait")));
}

TEST_F(Exact, CountsEveryCallOfShortProcesses) {
  const int count = OnLinux61() ? 50 : 500;  // Each takes a tenth of a second under emulation.
  const TempDir scratch;
  Child mlbpf({Mlbpf(), "--all-pids", "--exact", "--interval", "1h", "--json", "-", "-o",
               scratch / "history.mlbpf"});
  mlbpf.AwaitOutput("Watching every process");
  RunTool({Program("guest/brief"), absl::StrCat(count)});
  mlbpf.Signal(SIGINT);
  const Outcome outcome = mlbpf.Wait();
  ASSERT_EQ(outcome.status, 0) << outcome.err;

  const Json report = Json::parse(outcome.out);
  int number = 0;
  for (const Json& process : report["processes"]) {
    if (process["command"] != "brief" || process["totals"]["allocs"] == 0) continue;
    const int blocks = number % 5 + 2;
    ASSERT_EQ(CountsIn(process, "work_briefly", "malloc"),
              (Counts{blocks, 1, int64_t{blocks - 1} * (1000 + number)}))
        << "number " << number << ": " << process;
    ASSERT_EQ(process["totals"]["allocs"], blocks) << process;
    ASSERT_EQ(process["coverage"], "exact") << process;
    ASSERT_EQ(process["dropped_events"], 0) << process;
    ++number;
  }
  EXPECT_EQ(number, count);
}

using OutOfMemory = InGuest;

TEST_F(OutOfMemory, TheReportOnAKillForLackOfMemoryTellsWhereTheGrowthWent) {
  Child leaker(InCgroup("story", {Program("guest/forgetful")}));
  leaker.AwaitStep();
  Write("/run/story.toml", "include = [\"name:forgetful\"]\ninterval = \"2s\"\n");
  const Command connect = {"--connect", "/run/story.sock"};
  Child service({Mlbpf(), "--all-pids", "--config", "/run/story.toml", "--socket", connect[1], "-o",
                 "/run/story.mlbpf"});
  AwaitSlowly("two walks", [&] {
    return Execute(Command{Mlbpf(), "status"} + connect).out.find("GREW  ") != std::string::npos;
  });
  Write("/sys/fs/cgroup/story/memory.max", "1M");
  EXPECT_EQ(leaker.Wait().status, 128 + SIGKILL);
  service.AwaitOutput("OUT OF MEMORY");
  const std::string log = service.err();
  EXPECT_THAT(log.substr(log.find("OUT OF MEMORY")),
              ::testing::ContainsRegex("GREW  [^\n]* lost, [^\n]*\n +lost  "));
}

}  // namespace
}  // namespace mlbpf::test
