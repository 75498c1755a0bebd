// Forked workers do not pay for their parent's probes. `./dev bench harm` times them.
#include "gmock/gmock.h"
#include "tests/support/forking_parent.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/watched.h"

namespace mlbpf::test::forks_test {
namespace {

using ::testing::EndsWith;

class ForkedWorkers : public testing::TestWithParam<Command> {};

// No worker gets old enough to be looked at itself.
TEST_P(ForkedWorkers, AreRidOfTheirBreakpointsWhileTheyWork) {
  if (!InOwnPidNamespace()) return;
  ForkingParent parent;
  Watched watched(Command{"--min-age", "1h"} + GetParam());
  watched.Until(parent.pid(), "since-attach");
  for (int job = 0; job < 5; ++job) {
    parent.RunJob(/*forks_twice=*/job % 2 == 0);
    EXPECT_THAT(parent.out(), EndsWith(" clean\nstep\n"));
  }
}

INSTANTIATE_TEST_SUITE_P(Each, ForkedWorkers,
                         testing::Values(Command{}, Command{"--pin", "name:forks_workers"},
                                         Command{"--uprobes", "perf"}));

TEST(ForkedWorker, ThatHasPaidCostsItsParentItsProbes) {
  if (!InOwnPidNamespace()) return;
  ForkingParent parent;
  Watched watched({"--min-age", "1h", "--uprobes", "multi"});
  watched.Until(parent.pid(), "since-attach");
  watched.service().mlbpf().Signal(SIGSTOP);
  parent.RunJob();
  EXPECT_THAT(parent.out(), EndsWith(" probed\nstep\n"));
  watched.service().mlbpf().Signal(SIGCONT);
  const Json process = watched.UntilReason(parent.pid(), "would slow the children that it forks");
  EXPECT_EQ(process["coverage"], "sampled");
  EXPECT_GT(process["overhead"]["cost_seconds"], 0.1);
}

}  // namespace
}  // namespace mlbpf::test::forks_test
