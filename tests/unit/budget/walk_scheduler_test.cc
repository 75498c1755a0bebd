#include "budget/walk_scheduler.h"

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <vector>

#include "budget/constants.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mlbpf::test {
namespace {

// Two processors at 2%. Each walk starts as soon as it is due.
class WalkedMachine {
 public:
  struct Walked {
    int64_t size = 100 << 20;
    int64_t growth = 0;  // Each second.
    bool runs = true;
    double walk_seconds = 1;
    std::vector<double> walks;  // When each began.
    bool is_walked = false;
  };

  Walked& Add(pid_t pid, const Walked& process) {
    scheduler.AddProcess(pid, {process.size, process.size}, now);
    return processes[pid] = process;
  }

  void Run(double seconds) {
    for (const double end = now + seconds; now < end;) {
      now += 1;
      for (auto& [pid, process] : processes) {
        process.size += process.growth;
        if (process.runs) scheduler.NoteActivity(pid, {process.size, process.size}, now);
        if (!process.is_walked || now < process.walks.back() + process.walk_seconds) continue;
        process.is_walked = false;
        scheduler.NoteEnded(pid, /*has_question=*/false, now);
      }
      for (const WalkScheduler::DueWalk& due : scheduler.OnTick(now, [](pid_t) { return true; })) {
        scheduler.NoteStarted(due.pid, now);
        processes[due.pid].walks.push_back(now);
        processes[due.pid].is_walked = true;
      }
    }
  }

  double now = 0;
  WalkScheduler scheduler{0.02, 2, 0};
  std::map<pid_t, Walked> processes;
};

TEST(WalkScheduler, AProcessThatBeginsToGrowGetsThreeWalksAndThenPaysForEach) {
  WalkedMachine machine;
  const auto& server = machine.Add(1, {.growth = 100'000, .walk_seconds = 20});
  machine.Run(150);
  EXPECT_EQ(server.walks.size(), 3);
  machine.Run(86'400);
  EXPECT_EQ(machine.scheduler.first_seconds(), 60);
  EXPECT_NEAR(machine.scheduler.seconds() - 60, 0.02 * 86'400, 60);
}

TEST(WalkScheduler, AWalkThatIsUnderWayCountsInTheTimesSoFar) {
  WalkedMachine machine;
  const auto& server = machine.Add(1, {.growth = 100'000, .walk_seconds = 100});
  const auto& steady = machine.Add(2, {.walk_seconds = 100});
  machine.Run(50);
  EXPECT_EQ(machine.scheduler.first_seconds(), 50 - server.walks.at(0));
  EXPECT_EQ(machine.scheduler.seconds(), 100 - server.walks.at(0) - steady.walks.at(0));
}

TEST(WalkScheduler, ManyGrowingProcessesShareTheBudgetAndAHugeOneDelaysNoOther) {
  WalkedMachine machine;
  machine.Add(1, {.growth = 1 << 20, .walk_seconds = 300});
  for (pid_t pid = 2; pid < 12; ++pid) machine.Add(pid, {.growth = 100'000, .walk_seconds = 2});
  machine.Run(3600);
  const auto& late = machine.Add(12, {.growth = 100'000});
  machine.Run(kYoungSeconds + 1);
  EXPECT_THAT(late.walks, testing::Not(testing::IsEmpty()));
  machine.Run(7 * 86'400);
  EXPECT_LT(machine.scheduler.seconds() - machine.scheduler.first_seconds(), 0.0205 * machine.now);
  EXPECT_GT(machine.processes[2].walks.size(), 400);
}

TEST(WalkScheduler, OthersAreWalkedLargestFirstAndAgainOnlyIfTheyRan) {
  WalkedMachine machine;
  const auto& busy = machine.Add(1, {.size = 50 << 20});
  const auto& asleep = machine.Add(2, {.size = 500 << 20, .runs = false});
  machine.Run(86'400);
  EXPECT_THAT(asleep.walks, testing::ElementsAre(kLeastAgeForWalk));
  EXPECT_NEAR(busy.walks.size(), 24, 1);
}

TEST(WalkScheduler, SmallProcessesLeaveTheAllowanceToALargeOne) {
  WalkedMachine machine;
  for (pid_t pid = 1; pid <= 2000; ++pid) machine.Add(pid, {.size = 100 << 10, .runs = false});
  machine.Run(3600);
  EXPECT_LT(machine.scheduler.seconds(), 0.002 * 3600);
  const auto& large = machine.Add(2001, {.runs = false});
  machine.Run(10);
  EXPECT_EQ(large.walks.size(), 1);
}

}  // namespace
}  // namespace mlbpf::test
