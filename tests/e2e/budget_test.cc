// Who gets probes under --all-pids, and what a window proves. `./dev bench budget` times it.
#include <unistd.h>

#include "gmock/gmock.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/verdicts.h"
#include "tests/support/watched.h"

namespace mlbpf::test::budget_test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

class Quiet : public Child {
 public:
  explicit Quiet(const std::string& program = Program("budget/quiet")) : Child({program}) {
    AwaitOutput("started");
  }
  void Order(const std::string& order) {
    Send(order);
    AwaitStep();
  }
  bool IsProbed() {
    Order("p");
    return out().ends_with("probed\nstep\n");
  }
};

TEST(Budget, AWindowNamesTheLeakOfAHotLoopAndBlamesNothingElse) {
  if (!InOwnPidNamespace()) return;
  Child loop({Program("budget/hot_loop"), "16"});
  loop.AwaitOutput("started");
  Watched watched({"--budget", "10%"});
  watched.service().mlbpf().AwaitOutput("LEAK");
  Json process;
  Await("three windows", [&] {
    sleep(1);
    return (process = watched.Now(loop.pid()))["overhead"]["windows"] >= 3;
  });
  EXPECT_EQ(process["coverage"], "sampled");
  EXPECT_THAT(process["errors"], IsEmpty());
  const std::vector<Json> leaks = LeakingSites(process);
  ASSERT_EQ(leaks.size(), 1) << process.dump(1);
  EXPECT_EQ(leaks[0]["stack"][0]["line"], LineOf("budget/hot_loop.c", "leak"));
  for (const Json& site : process["sites"]) {
    EXPECT_EQ(site["estimated"], true);
    EXPECT_TRUE(site["growing"] == false || site == leaks[0]);
  }
  EXPECT_GT(process["overhead"]["traps"], 10'000);
}

TEST(Budget, AQuietProcessIsTracedUntilItTurnsBusy) {
  if (!InOwnPidNamespace()) return;
  Child loop({Program("budget/hot_loop"), "1", "quiet"});
  loop.AwaitOutput("started");
  Watched watched;
  EXPECT_EQ(watched.Until(loop.pid(), "since-attach")["overhead"]["windows"], 0);
  loop.Step();
  const Json process = watched.Until(loop.pid(), "sampled");
  EXPECT_THAT(process["coverage_reason"].get<std::string>(), HasSubstr("too busy"));
  // Ten seconds' allowance is all that it can have saved.
  EXPECT_LT(process["overhead"]["cost_seconds"],
            0.02 * process["overhead"]["watched_seconds"].get<double>() + 0.2);
}

// Those that measured a trap's cost on mlbpf itself are still coming off when the first goes on.
TEST(Budget, AProcessIsNotChargedForTheTrapsOfAnothersClosingProbes) {
  if (!InOwnPidNamespace()) return;
  Child idle({Program("service/tenant"), "idle"});
  idle.AwaitStep();
  Watched watched({"--uprobes", "perf"});
  const Json process = watched.Until(idle.pid(), "its probes", [](const Json& listed) {
    return listed["coverage"] != "counters";
  });
  EXPECT_EQ(process["overhead"]["traps"], 0);
}

TEST(Budget, AProcessThatExitsKeepsItsFindingsAndAnUntracedOneIsForgotten) {
  if (!InOwnPidNamespace()) return;
  Quiet leaking;
  Child untraced({Program("core/bystander")});
  Watched watched({"--exclude", "name:bystander"});
  watched.Until(leaking.pid(), "since-attach");
  leaking.Order("l");
  const int64_t lost = LostBlocks(SiteIn(watched.Now(leaking.pid()), "lose"));
  EXPECT_GE(lost, 8);
  leaking.Wait();
  untraced.Wait();
  const Json process = watched.Now(leaking.pid());
  EXPECT_EQ(process["ended"], true);
  EXPECT_EQ(LostBlocks(SiteIn(process, "lose")), lost);
  EXPECT_EQ(watched.Now(untraced.pid()), nullptr);
}

TEST(Budget, TheCapHoldsAndAGrowingProcessTakesAPlace) {
  if (!InOwnPidNamespace()) return;
  Quiet first;
  Watched watched({"--max-probed", "1"});
  watched.Until(first.pid(), "since-attach");
  EXPECT_THAT(watched.service().Ask({"report", "@first"}).out,
              HasSubstr("waiting for its turn: probes go on"));
  first.Order("l");
  watched.Now(first.pid());
  Quiet second;
  EXPECT_THAT(watched.Until(second.pid(), "counters")["coverage_reason"].get<std::string>(),
              HasSubstr("waiting for its turn: --max-probed is 1"));
  EXPECT_FALSE(second.IsProbed());

  second.Order("g");
  watched.Until(second.pid(), "since-attach");
  const Json displaced = watched.Now(first.pid());
  EXPECT_EQ(displaced["coverage"], "sampled");
  EXPECT_GE(LostBlocks(SiteIn(displaced, "lose")), 8);
  Await("the probes to go", [&] { return !first.IsProbed(); });
}

TEST(Budget, AForkedChildThatGetsNoPlaceIsRidOfItsParentsBreakpoints) {
  if (!InOwnPidNamespace()) return;
  Quiet family;
  Watched watched({"--max-probed", "1"});
  watched.Until(family.pid(), "since-attach");
  family.Order("f");
  Await("the child's breakpoints to go", [&] {
    usleep(100'000);
    return !family.IsProbed();
  });
  EXPECT_EQ(watched.Now(family.pid())["coverage"], "since-attach");
}

TEST(Budget, YoungProcessesAreLeftAlone) {
  if (!InOwnPidNamespace()) return;
  Watched watched({"--min-age", "1h"});
  Quiet young;
  sleep(3);  // Nothing is to happen, so there is no condition to wait for.
  EXPECT_FALSE(young.IsProbed());
  EXPECT_EQ(watched.Now(young.pid()), nullptr);
}

TEST(Rules, ExcludeIncludeAndPin) {
  if (!InOwnPidNamespace()) return;
  Quiet quiet;
  Child other({Program("core/bystander")});
  Watched watched({"--include", "name:quiet", "--pin", "name:hot_loop", "--max-probed", "1"});
  Child loop({Program("budget/hot_loop"), "1"});
  watched.Until(quiet.pid(), "since-attach");
  EXPECT_EQ(watched.Now(other.pid())["coverage_reason"], "excluded by a rule");
  EXPECT_EQ(watched.Now(getpid())["coverage_reason"], "excluded by a rule");
  Await("more than the budget to be spent", [&] {
    usleep(200'000);
    return watched.Until(loop.pid(), "since-attach")["overhead"]["cost_seconds"] > 1;
  });
  EXPECT_EQ(other.Wait().status, 0) << "it had a breakpoint";
}

TEST(Rules, CtlOverridesThem) {
  if (!InOwnPidNamespace()) return;
  Quiet quiet;
  Watched watched({"--exclude", "name:quiet"});
  const std::string pid = std::to_string(quiet.pid());
  EXPECT_EQ(watched.service().Ask({"ctl", "add", pid}).status, 0);
  EXPECT_TRUE(quiet.IsProbed());
  EXPECT_EQ(watched.service().Ask({"ctl", "remove", pid}).status, 0);
  Await("the probes to go", [&] { return !quiet.IsProbed(); });
  EXPECT_EQ(watched.Now(quiet.pid())["coverage"], "counters");
}

TEST(Rules, BadOnesAreRefused) {
  if (!InOwnPidNamespace()) return;
  const TempDir directory;
  for (const Command& bad : {Command{"--budget", "2"}, {"--budget", "0%"}, {"--pin", "nginx"}}) {
    const Outcome outcome = Execute(ServiceIn(directory) + bad);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(bad[0]));
  }
}

}  // namespace
}  // namespace mlbpf::test::budget_test
