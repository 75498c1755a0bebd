// What the budget promises, on random machines over days of simulated time.
#include <random>

#include "tests/unit/budget/simulation.h"

namespace mlbpf::test {
namespace {

constexpr double kHour = 3600;
constexpr double kShare = 0.02;

class BudgetProperty : public testing::TestWithParam<unsigned> {
 protected:
  double Between(double least, double most) {
    return std::uniform_real_distribution(least, most)(random_);
  }

  std::mt19937 random_{GetParam()};
};

// Each hour a few processes change their ways. One may sleep, work quietly, or do nothing but trap.
TEST_P(BudgetProperty, NoProcessPassesItsShareAndNeitherDoesTheMachine) {
  constexpr int kProcessors = 2;
  Simulation machine({.share = kShare, .max_probed = 6, .processors = kProcessors});
  for (pid_t pid = 1; pid <= 10; ++pid)
    machine.Add(pid, {.size = static_cast<int64_t>(Between(1e6, 1e9))});
  for (int hour = 0; hour < 48; ++hour) {
    std::map<pid_t, double> paid;
    for (auto& [pid, process] : machine.processes) {
      paid[pid] = process.paid;
      if (Between(0, 1) > 0.3) continue;
      process.load = std::array{0.0, Between(0, 0.02), Between(0.02, 0.9)}[random_() % 3];
      process.growth = random_() % 2 ? 0 : static_cast<int64_t>(Between(0, 5000));
    }
    machine.Run(kHour);
    double sum = 0;
    for (const auto& [pid, process] : machine.processes) {
      ASSERT_LE(process.paid - paid[pid], kShare * kHour) << "pid " << pid << " in hour " << hour;
      sum += process.paid - paid[pid];
    }
    ASSERT_LE(sum, kShare * kHour * kProcessors) << "in hour " << hour;
    ASSERT_LE(machine.CountTraced(), 6);
  }
  EXPECT_GT(machine.scheduler.spent(), kShare * kHour);
}

TEST_P(BudgetProperty, NoProcessStarves) {
  constexpr pid_t kQuiet = 9;
  Simulation machine({.max_probed = 3, .processors = 4});
  for (pid_t pid = 1; pid <= kQuiet; ++pid) machine.Add(pid, {.load = Between(0, 0.005)});
  for (pid_t pid = kQuiet + 1; pid <= kQuiet + 3; ++pid) {
    machine.Add(pid, {.load = Between(0.1, 0.9),
                      .growth = 500,
                      .size = static_cast<int64_t>(Between(1e6, 1e9))});
  }
  machine.Run(kHour);
  for (int hours = 0; hours < 48; hours += 2) {
    for (auto& [pid, process] : machine.processes) {
      process.traced_seconds = 0;
      process.windows.clear();
    }
    machine.Run(2 * kHour);
    for (const auto& [pid, process] : machine.processes) {
      if (pid <= kQuiet) {
        ASSERT_GE(process.traced_seconds, 300) << "pid " << pid << " after " << hours << " hours";
      } else {
        ASSERT_GE(process.windows.size(), 20) << "pid " << pid << " after " << hours << " hours";
      }
    }
  }
}

TEST_P(BudgetProperty, AProcessThatTurnsBusyIsDetachedAndOneThatCalmsDownComesBack) {
  Simulation machine;
  SimulatedProcess& process = machine.Add(1);
  for (int round = 0; round < 24; ++round) {
    process.load = Between(0, 0.01);
    machine.Run(kHour + Between(5, kHour));
    ASSERT_TRUE(process.is_traced);
    const double paid = process.paid;
    process.load = Between(0.2, 0.9);
    machine.Run(1);
    ASSERT_FALSE(process.is_traced);
    ASSERT_LE(process.paid - paid, 10 * kShare);
    machine.Run(Between(1, kHour));
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, BudgetProperty, testing::Range(1U, 5U));

}  // namespace
}  // namespace mlbpf::test
