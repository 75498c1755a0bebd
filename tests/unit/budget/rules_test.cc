// One test for each rule of docs/budget.md but its windows. The numbers are written out as that
// page gives them.
#include <cstdint>

#include "budget/fork_tracker.h"
#include "gmock/gmock.h"
#include "tests/unit/budget/simulation.h"

namespace mlbpf::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr double kRate = 0.02 * 2 / 3;
constexpr auto kUntraceable = AttachResult::Kind::kUntraceable;

std::vector<int> Gaps(const std::vector<double>& times) {
  std::vector<int> minutes;
  for (size_t i = 1; i < times.size(); ++i)
    minutes.push_back(static_cast<int>((times[i] - times[i - 1]) / 60));
  return minutes;
}

TEST(BudgetCounting, TwoThirdsOfTheShareAreSpent) {
  Simulation machine({.processors = 8});
  const SimulatedProcess& within = machine.Add(1, {.load = 0.95 * kRate});
  const SimulatedProcess& beyond = machine.Add(2, {.load = 1.2 * kRate});
  machine.Run(30);
  EXPECT_TRUE(within.is_traced);
  EXPECT_FALSE(beyond.is_traced);
  EXPECT_TRUE(machine.scheduler.StateOf(2).is_busy);
}

TEST(BudgetCounting, AProcessSavesTenSecondsForABurst) {
  Simulation machine;
  const SimulatedProcess& process = machine.Add(1);
  machine.Run(1);
  EXPECT_NEAR(*process.limit, kRate, 1e-9);
  machine.Run(1000);
  EXPECT_NEAR(*process.limit, 10 * kRate, 1e-9);
}

TEST(BudgetCounting, ANewShareAppliesAtOnce) {
  Simulation machine;
  const SimulatedProcess& process = machine.Add(1);
  machine.Run(20);
  machine.scheduler.SetShares(0.002, {});
  machine.Run(1);
  EXPECT_NEAR(*process.limit, kRate, 1e-9);
}

TEST(BudgetCounting, ABusyOrUntraceableProcessIsTriedAfterPausesThatDoubleUpToAnHour) {
  Simulation machine;
  const SimulatedProcess& busy = machine.Add(1, {.load = 0.5});
  const SimulatedProcess& untraceable = machine.Add(2, {.attach = {kUntraceable}});
  machine.Run(3.2 * 3600);
  EXPECT_THAT(Gaps(busy.attaches), ElementsAre(1, 2, 4, 8, 16, 32, 60, 60));
  EXPECT_EQ(Gaps(untraceable.attaches), Gaps(busy.attaches));
}

TEST(BudgetCounting, ThePauseStartsAfreshAfterALongQuietTime) {
  Simulation machine;
  SimulatedProcess& process = machine.Add(1, {.load = 0.5});
  machine.Run(600);
  process.load = 0;
  machine.Run(3600);
  process.load = 0.5;
  process.attaches.clear();
  machine.Run(70);
  EXPECT_EQ(process.attaches.size(), 1);
}

TEST(BudgetCounting, PastTheMachinesShareTheMostExpensiveProcessIsDetachedAndNoOtherStarts) {
  Simulation machine({.processors = 1});
  machine.Add(1, {.load = 0.2 * kRate});
  machine.Add(2, {.load = 0.9 * kRate});
  machine.Add(3, {.load = 0.4 * kRate});
  machine.Run(50);
  EXPECT_FALSE(machine.processes[2].is_traced);
  EXPECT_EQ(machine.CountTraced(), 2);

  machine.scheduler.Charge(2, 100);
  const SimulatedProcess& late = machine.Add(4);
  machine.Run(20);
  EXPECT_THAT(late.attaches, IsEmpty());
  EXPECT_TRUE(machine.processes[1].is_traced);
}

TEST(BudgetCounting, WithinTheMachinesShareOneProcessMayTakeMostOfIt) {
  Simulation machine({.processors = 1});
  machine.Add(1, {.load = 0.7 * kRate});
  machine.Add(2, {.load = 0.1 * kRate});
  machine.Run(50);
  EXPECT_EQ(machine.CountTraced(), 2);
}

TEST(BudgetCounting, AProcessInDebtWaitsUntilItHasEarnedASecond) {
  Simulation machine({.processors = 100});
  const SimulatedProcess& process = machine.Add(1);
  machine.scheduler.Charge(1, 100 * kRate);
  machine.Run(200);
  EXPECT_THAT(process.attaches, ElementsAre(DoubleNear(Simulation::kStart + 101, 1.5)));
}

TEST(BudgetCounting, ProbesThatFallSilentWithinTheirLimitGoBackOn) {
  Simulation machine;
  const SimulatedProcess& process = machine.Add(1);
  machine.Run(5);
  machine.scheduler.NoteProbesOff(1, /*passed_limit=*/false, machine.now);
  machine.RunActions();
  machine.Run(2);
  EXPECT_EQ(process.attaches.size(), 2);
}

TEST(BudgetCounting, EachOtherProbedProcessAddsAFortiethToATrap) {
  Simulation machine;
  for (pid_t pid = 1; pid <= 21; ++pid) machine.Add(pid);
  machine.Run(1);
  EXPECT_DOUBLE_EQ(machine.scheduler.SecondsPerTrap(), 1.5e-6);
}

TEST(BudgetCounting, TrapsAfterADetachAreChargedForHalfAMinuteAtMost) {
  Simulation machine;
  const SimulatedProcess& process = machine.Add(1);
  machine.Run(1);
  machine.scheduler.SetRule(1, ProbeRule::kExcluded);
  machine.RunActions();
  int seconds = 0;
  for (; process.is_counted && seconds < 100; ++seconds) {
    machine.scheduler.NoteTraps(1, 1e-6);
    machine.Run(1);
  }
  EXPECT_EQ(seconds, 31);
}

TEST(BudgetCounting, ALongScanIsRepeatedLessOften) {
  Simulation machine;
  machine.Add(1);
  machine.Add(2, {}, ProbeRule::kPinned);
  EXPECT_TRUE(machine.scheduler.MayScan(1, 100, 0.19, 100));
  EXPECT_FALSE(machine.scheduler.MayScan(1, 100, 1.2, 149));
  EXPECT_TRUE(machine.scheduler.MayScan(1, 100, 1.2, 151));
  EXPECT_TRUE(machine.scheduler.MayScan(2, 100, 1.2, 100));
}

TEST(BudgetCounting, AttachingTakesAQuarterOfAPercentOfAProcessor) {
  Simulation machine;
  machine.Add(1, {.attach = {.cpu_seconds = 1.6}});
  machine.Run(1);
  const SimulatedProcess& next = machine.Add(2);
  machine.Run(500);
  EXPECT_THAT(next.attaches, ElementsAre(DoubleNear(Simulation::kStart + 400, 3)));
}

TEST(BudgetRules, APinnedProcessIsOutsideTheBudgetAndTheCapAndAnExcludedOneIsNeverProbed) {
  Simulation machine({.max_probed = 1});
  const SimulatedProcess& pinned = machine.Add(1, {.load = 0.9}, ProbeRule::kPinned);
  const SimulatedProcess& excluded = machine.Add(2, {.growth = 1 << 20}, ProbeRule::kExcluded);
  const SimulatedProcess& other = machine.Add(3);
  machine.Run(1000);
  EXPECT_GT(pinned.traced_seconds, 990);
  EXPECT_GT(other.traced_seconds, 990);
  EXPECT_THAT(excluded.attaches, IsEmpty());
  EXPECT_EQ(machine.scheduler.spent(), 0);
}

TEST(BudgetRules, ANewRuleActsAtOnce) {
  Simulation machine;
  const SimulatedProcess& busy = machine.Add(1, {.load = 0.5});
  const SimulatedProcess& quiet = machine.Add(2);
  const SimulatedProcess& removed = machine.Add(3);
  machine.Run(2);
  machine.scheduler.SetRule(1, ProbeRule::kPinned);
  machine.scheduler.SetRule(2, ProbeRule::kPinned);
  machine.scheduler.SetRule(3, ProbeRule::kExcluded);
  machine.RunActions();
  EXPECT_TRUE(busy.is_traced);
  EXPECT_EQ(quiet.limit, std::nullopt);
  EXPECT_EQ(quiet.attaches.size(), 1);
  EXPECT_FALSE(removed.is_traced);
}

TEST(BudgetSlots, TheCapFollowsFromTheKindOfProbe) {
  const auto traced = [](BudgetSettings settings, size_t probes) {
    Simulation machine(settings);
    for (pid_t pid = 1; pid <= 50; ++pid) machine.Add(pid, {.probes = probes});
    machine.Run(5);
    return machine.CountTraced();
  };
  EXPECT_EQ(traced({}, 70), 32);
  EXPECT_EQ(traced({.uses_perf_uprobes = true}, 20), 8);
  EXPECT_EQ(traced({.uses_perf_uprobes = true, .is_mips = true}, 20), 6);
  EXPECT_EQ(traced({.uses_perf_uprobes = true}, 70), 3);
  EXPECT_EQ(traced({.max_probed = 10, .uses_perf_uprobes = true}, 70), 10);
}

TEST(BudgetSlots, GrowthComesFirstAndFadesAndThenComesRunning) {
  Simulation machine({.max_probed = 1});
  const SimulatedProcess& asleep = machine.Add(1, {.runs = false});
  const SimulatedProcess& awake = machine.Add(2, {.growth = 10});
  SimulatedProcess& growing = machine.Add(3, {.growth = 1 << 20});
  machine.Run(1000);
  EXPECT_THAT(awake.attaches, IsEmpty());
  growing.growth = 0;
  machine.Run(7200);
  EXPECT_THAT(awake.attaches, testing::Not(IsEmpty()));
  EXPECT_THAT(asleep.attaches, IsEmpty());
}

TEST(BudgetSlots, GrowthCountsFrom64KiB) {
  for (const int kib : {60, 70}) {
    Simulation machine({.max_probed = 1});
    machine.Add(1);
    machine.Run(1);
    SimulatedProcess& second = machine.Add(2);
    second.size += kib << 10;
    machine.Run(1);
    EXPECT_EQ(second.is_traced, kib == 70);
  }
}

TEST(BudgetSlots, AProcessThatHasNeverBeenSeenToRunIsAsleepAlsoJustAfterTheBoot) {
  for (const pid_t awake : {1, 2}) {
    BudgetScheduler scheduler({.max_probed = 1}, /*now=*/5);
    for (const pid_t pid : {1, 2})
      scheduler.AddProcess(pid, ProbeRule::kBudgeted, {}, pid == awake ? 5 : 0);
    scheduler.OnTick(6, {});
    scheduler.Advance(6);
    EXPECT_EQ(scheduler.TakeAction().value().pid, awake);
  }
}

TEST(BudgetSlots, EqualsTakeTurnsOfFiveMinutesUnlessTheySleep) {
  for (const bool runs : {true, false}) {
    Simulation machine({.max_probed = 1});
    for (pid_t pid = 1; pid <= 3; ++pid) machine.Add(pid, {.runs = runs});
    machine.Run(3000);
    size_t attaches = 0;
    for (const auto& [pid, process] : machine.processes) attaches += process.attaches.size();
    EXPECT_EQ(attaches, runs ? 10 : 1);
  }
}

TEST(BudgetSlots, OneProcessIsDisplacedInTenSeconds) {
  Simulation machine({.max_probed = 4});
  for (pid_t pid = 1; pid <= 4; ++pid) machine.Add(pid);
  machine.Run(1);
  for (pid_t pid = 5; pid <= 8; ++pid) machine.Add(pid, {.growth = 1 << 20});
  machine.Run(15);
  int displaced = 0;
  for (pid_t pid = 1; pid <= 4; ++pid) displaced += !machine.processes[pid].is_traced;
  EXPECT_EQ(displaced, 2);
}

TEST(BudgetSlots, AShortageCostsOneSlotEachSecondAndTheyComeBackOneByOne) {
  Simulation machine;
  for (pid_t pid = 1; pid <= 8; ++pid) machine.Add(pid);
  machine.Run(1);
  machine.resources = {.is_short = true, .was_short_lately = true};
  machine.Run(5);
  EXPECT_EQ(machine.CountTraced(), 3);
  machine.resources.is_short = false;
  machine.Run(7);
  EXPECT_EQ(machine.CountTraced(), 5);
  machine.resources = {};
  machine.Run(3);
  EXPECT_EQ(machine.CountTraced(), 8);
}

TEST(BudgetSlots, AnAttachThatLacksResourcesHoldsTheOthersBackAndIsSoonTriedAgain) {
  Simulation machine;
  SimulatedProcess& first =
      machine.Add(1, {.growth = 1 << 20, .attach = {AttachResult::Kind::kOutOfResources}});
  machine.Add(2);
  machine.Run(2);
  EXPECT_EQ(machine.CountTraced(), 0);
  EXPECT_TRUE(machine.scheduler.IsShort());
  first.attach = {};
  machine.Run(3);
  EXPECT_EQ(machine.CountTraced(), 2);
}

TEST(BudgetSlots, PastTwoMillionBlocksTheLargestStartAgain) {
  Simulation machine;
  machine.Add(1);
  machine.Add(2);
  machine.Add(3, {}, ProbeRule::kPinned);
  machine.Run(1);
  for (const auto& [pid, blocks] : {std::pair(3, 9'000'000), {1, 1'900'000}, {2, 200'000}}) {
    machine.scheduler.NoteRecordedBlocks(pid, blocks);
  }
  machine.RunActions();
  EXPECT_EQ(machine.CountTraced(), 3);
  machine.scheduler.NoteRecordedBlocks(1, 1'900'000);
  machine.Run(2);
  EXPECT_EQ(machine.processes[1].attaches.size(), 2);
}

TEST(BudgetPerfUprobes, LeaveChildrenToTheKernel) {
  Simulation machine({.uses_perf_uprobes = true});
  machine.Add(1);
  machine.Run(1);
  ForkTracker forks(machine.scheduler);
  forks.NoteFork(2, 1, /*is_vfork=*/false, 5);
  EXPECT_THAT(forks.ChildrenToClear(6), IsEmpty());
}

class BudgetForks : public testing::Test {
 protected:
  BudgetForks() {
    machine_.Add(1);
    machine_.Run(20);
  }

  Simulation machine_;
  ForkTracker forks_{machine_.scheduler};
};

TEST_F(BudgetForks, AForkCostsFiveHundredTrapsAndManyOverdrawTheParent) {
  forks_.NoteFork(2, 99, /*is_vfork=*/false, 0);
  forks_.NoteFork(3, 1, /*is_vfork=*/true, 0);
  EXPECT_DOUBLE_EQ(machine_.scheduler.StateOf(1).cost, 500e-6);
  EXPECT_THAT(forks_.ChildrenToClear(1), IsEmpty());
  for (int i = 0; i < 300; ++i) forks_.NoteFork(3, 1, /*is_vfork=*/true, 0);
  machine_.Run(1);
  EXPECT_TRUE(machine_.scheduler.StateOf(1).is_busy);
}

TEST_F(BudgetForks, ChildrenAndTheirChildrenAreClearedAfterThreeMillisecondsUnlessTheyExec) {
  forks_.NoteFork(2, 1, false, 5);
  forks_.NoteFork(3, 2, false, 5);
  forks_.NoteFork(4, 1, false, 5);
  forks_.NoteExec(4);
  EXPECT_THAT(forks_.ChildrenToClear(5.0029), IsEmpty());
  EXPECT_THAT(forks_.ChildrenToClear(5.0031), ElementsAre(testing::Pair(1, ElementsAre(2, 3))));
  forks_.NoteClearingDone(6, 6.01);
  EXPECT_NEAR(forks_.NextClearing(), 6.05, 1e-9);
}

TEST_F(BudgetForks, AChildThatWorksForOverFiveMillisecondsCostsItsParentTheProbes) {
  forks_.NoteFork(2, 1, false, 5);
  forks_.NoteCleared(2, 0.0049, 6);
  EXPECT_TRUE(machine_.scheduler.IsProbed(1));
  EXPECT_NEAR(machine_.scheduler.StateOf(1).cost, 0.0054, 1e-9);
  forks_.NoteFork(3, 1, false, 7);
  forks_.NoteExit(3, 7.0051);
  EXPECT_FALSE(machine_.scheduler.IsProbed(1));
  EXPECT_TRUE(machine_.scheduler.StateOf(1).slows_children);
}

TEST_F(BudgetForks, APinnedParentKeepsItsProbes) {
  machine_.scheduler.SetRule(1, ProbeRule::kPinned);
  forks_.NoteFork(2, 1, false, 5);
  forks_.NoteExit(2, 6);
  EXPECT_TRUE(machine_.scheduler.IsProbed(1));
}

}  // namespace
}  // namespace mlbpf::test
