// The rules for windows in docs/budget.md. The numbers are written out as that page gives them.
#include <cstdint>
#include <set>

#include "gmock/gmock.h"
#include "tests/unit/budget/simulation.h"

namespace mlbpf::test::windows_test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr double kRate = 0.02 * 2 / 3;

TEST(BudgetWindows, OnlyABusyProcessThatGrowsGetsThemAlsoBelowAnOldPeak) {
  Simulation machine;
  SimulatedProcess& process = machine.Add(1, {.load = 0.5, .size = 100 << 20});
  machine.Run(50);
  EXPECT_THAT(process.windows, IsEmpty());
  process.size = 10 << 20;
  process.growth = 100;
  machine.Run(5);
  EXPECT_THAT(process.windows, testing::Not(IsEmpty()));
}

TEST(BudgetWindows, AWindowIsSavedUpForAndRecordsForHalfOfWhatItsScanCosts) {
  Simulation machine({.processors = 8});
  const SimulatedProcess& process =
      machine.Add(1, {.load = 0.5, .growth = 1000, .size = 150'000'000});
  machine.Run(40);
  ASSERT_THAT(process.windows, ElementsAre(DoubleNear(Simulation::kStart + 0.3 / kRate, 3)));
  EXPECT_NEAR(process.recorded_seconds * process.load, 0.1, 0.01);
  EXPECT_NEAR(process.last_detach.recorded_seconds, 0.1, 0.01);
  EXPECT_NEAR(process.last_detach.growth_per_second, 1000, 100);
}

TEST(BudgetWindows, ASmallHeapStillGetsThirtyMillisecondsOfTraps) {
  Simulation machine;
  const SimulatedProcess& process = machine.Add(1, {.load = 0.5, .growth = 1});
  machine.Run(10);
  EXPECT_NEAR(process.recorded_seconds * process.load, 0.03, 0.006);
}

TEST(BudgetWindows, AScanMayOverdrawAndTheNextWindowIsPlannedByWhatItCost) {
  Simulation machine({.processors = 8});
  const SimulatedProcess& process =
      machine.Add(1, {.load = 0.5, .growth = 1, .size = 75'000'000, .scan_cost_per_byte = 4e-9});
  machine.Run(20);
  EXPECT_NEAR(process.paid, kRate + 0.05 + 0.3, 0.01);
  machine.Run(38);
  EXPECT_EQ(process.windows.size(), 1);
}

TEST(BudgetWindows, TheOverdraftIsAtMostThreeTimesTheEstimate) {
  Simulation machine({.processors = 8});
  const SimulatedProcess& process =
      machine.Add(1, {.load = 0.5, .growth = 1, .size = 75'000'000, .scan_cost_per_byte = 1});
  machine.Run(20);
  EXPECT_NEAR(process.paid, 4 * 0.15, 0.03);
}

TEST(BudgetWindows, ARecordingEndsAfterThreeSecondsAndOnlyACalmProcessIsTracedAgain) {
  for (const double load : {0.4 * kRate, 0.6 * kRate}) {
    Simulation machine;
    SimulatedProcess& process = machine.Add(1, {.load = 0.5, .growth = 1});
    machine.Run(2);
    process.load = load;
    machine.Run(12);
    EXPECT_NEAR(process.recorded_seconds, 3, 0.02);
    EXPECT_EQ(process.is_traced, load < kRate / 2);
  }
}

TEST(BudgetWindows, TheCallerIsAskedToLookOftenOnlyWhileOneIsOpen) {
  Simulation machine;
  machine.Add(1, {.load = 0.5, .growth = 1});
  machine.Run(2);
  BudgetScheduler& scheduler = machine.scheduler;
  EXPECT_GT(scheduler.PollTimeout(), 3600);
  scheduler.NoteActivity(1, {2 << 20, 2 << 20}, machine.now);
  scheduler.OnTick(machine.now + 10, {});
  scheduler.NoteAttach(1, {}, machine.now + 10);
  EXPECT_EQ(scheduler.PollTimeout(), 0.002);
  scheduler.CloseProvingWindow(machine.now + 11);
  EXPECT_EQ(scheduler.PollTimeout(), 0.02);
}

TEST(BudgetWindows, MlbpfsOwnTimeForScansIsHeldToTheShare) {
  Simulation machine;
  const SimulatedProcess& process =
      machine.Add(1, {.load = 0.5, .growth = 1, .scan_cpu_seconds = 4});
  machine.Run(2000);
  EXPECT_NEAR(static_cast<double>(process.windows.size()) * 4, 0.02 * 2000, 4);
}

TEST(BudgetWindows, NoneOpensWhileTheMachineIsOverdrawnAndTheLongestWaitGoesFirst) {
  Simulation machine({.processors = 8});
  for (pid_t pid = 1; pid <= 5; ++pid) machine.Add(pid, {.load = 0.5, .growth = 1});
  machine.Run(40);
  const size_t windows = machine.processes[5].windows.size();
  EXPECT_NEAR(windows, machine.processes[1].windows.size(), 1);
  machine.scheduler.Charge(1, 100);
  machine.Run(15);
  EXPECT_EQ(machine.processes[5].windows.size(), windows);
}

TEST(BudgetWindows, ASmallMappingThatComesAndGoesIsGrowthOnlyOnce) {
  Simulation machine;
  SimulatedProcess& process = machine.Add(1, {.load = 0.5, .size = 200 << 10});
  for (int second = 0; second < 600; ++second) {
    process.growth = second % 2 == 0 ? 36 << 10 : -(36 << 10);
    machine.Run(1);
  }
  EXPECT_LE(process.windows.size(), 1);
}

TEST(AimedWindows, CostTheSameOnAnyHeapAndStayWithinTheBudget) {
  std::set<size_t> counts;
  for (const int64_t size : {int64_t{1} << 29, int64_t{1} << 31, int64_t{1} << 37}) {
    Simulation machine;
    const SimulatedProcess& server = machine.Add(1, {.load = 0.9, .growth = 100'000, .size = size});
    machine.scheduler.SetWindowUse(1, WindowUse::kLine);
    for (int second = 0; second < 3600; ++second) {
      machine.scheduler.AskForAimedWindow(1, 0.3);
      machine.Run(1);
    }
    EXPECT_GT(server.windows.size(), 100);
    EXPECT_LT(server.paid, 0.02 * 3600);
    counts.insert(server.windows.size());
  }
  EXPECT_EQ(counts.size(), 1);
}

TEST(AimedWindows, ALargeHeapGetsAProvingWindowOnlyForALikelySite) {
  Simulation machine;
  const SimulatedProcess& server =
      machine.Add(1, {.load = 0.9, .growth = 100'000, .size = int64_t{1} << 31});
  machine.scheduler.SetWindowUse(1, WindowUse::kNothing);
  machine.Run(1000);
  EXPECT_TRUE(server.windows.empty());
  machine.scheduler.SetWindowUse(1, WindowUse::kProof);
  machine.Run(1000);
  EXPECT_FALSE(server.windows.empty());
}

}  // namespace
}  // namespace mlbpf::test::windows_test
