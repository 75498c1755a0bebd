// The target is never harmed: not by being traced, and not by mlbpf's death.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/long_form.h"

namespace mlbpf::test::harm_test {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

constexpr int kMostKills = 50;
const int kKills = ShortOrLong(10, kMostKills);

// Without the heap, which the program itself grows.
std::vector<std::string> Mappings(pid_t pid) {
  std::vector<std::string> lines = absl::StrSplit(
      ReadFile("/proc/" + std::to_string(pid) + "/maps").value(), '\n', absl::SkipEmpty());
  std::erase_if(lines, [](const std::string& line) { return line.ends_with("[heap]"); });
  return lines;
}

TEST(Attach, ChangesNeitherMappingsNorHeapFigures) {
  const Outcome untraced = Execute({Program("core/steady")});
  Child target({Program("core/steady")});
  target.AwaitStep();
  const std::vector<std::string> before = Mappings(target.pid());
  Attachment attachment(target);
  target.Step();
  target.AwaitStep();
  attachment.CatchUp();

  std::vector<std::string> added = Mappings(target.pid());
  EXPECT_THAT(added, testing::IsSupersetOf(before));
  std::erase_if(added, [&](const std::string& line) { return std::ranges::count(before, line); });
  EXPECT_THAT(added, Each(HasSubstr("[uprobes")));

  EXPECT_EQ(attachment.Stop().process()["totals"]["allocs"], 900);
  const Outcome traced = target.Wait();
  EXPECT_EQ(traced.out, untraced.out);
  EXPECT_EQ(traced.status, 0) << "a breakpoint remains";
}

TEST(Attach, LeavesBreakpointsThatTheTargetOfTheseTestsWouldNotice) {
  Child target({Program("core/steady")});
  target.AwaitStep();
  Attachment attachment(target);
  EXPECT_EQ(target.Wait().status, 1);
}

TEST(Attach, BreaksNoLease) {
  const TempDir scratch;
  Child target({Program("core/leaseholder"), scratch / "leased"});
  target.AwaitStep();
  Attachment attachment(target);
  target.Step();
  target.AwaitStep();
  const Report report = attachment.Stop();
  EXPECT_THAT(report.out, HasSubstr("cannot read memory at 0x"));
  EXPECT_THAT(report.out, testing::Not(HasSubstr("LEAK")));
  EXPECT_EQ(target.Wait().status, 0);
}

TEST(CtrlZ, StopsMlbpfOnlyOnceItsCommandHasTidiedUpAndStopped) {
  Child job({Program("core/job"), Mlbpf(), "run", "--", Program("core/full_screen")});
  job.AwaitStep();
  ASSERT_EQ(kill(-job.pid(), SIGTSTP), 0);
  Await("the job to stop", [&] {
    siginfo_t stop{};
    return waitid(P_PID, job.pid(), &stop, WSTOPPED | WNOHANG) == 0 && stop.si_pid != 0;
  });
  EXPECT_EQ(job.out(), "step\ntidied\n");
  ASSERT_EQ(kill(-job.pid(), SIGCONT), 0);
  job.AwaitOutput("continued");
  EXPECT_EQ(job.Wait().status, 0);
}

TEST(Run, LetsAChildGoOnWhoseParentWasKilledInTheFork) {
  for (const char* killer : {"exit", "exec"}) {
    SCOPED_TRACE(killer);
    Child mlbpf({Mlbpf(), "run", "--", Program("processes/killed_in_fork"), killer});
    mlbpf.AwaitStep();
    mlbpf.Suspend();
    mlbpf.Step();
    mlbpf.AwaitOutput("killing");
    usleep(100'000);
    mlbpf.Signal(SIGCONT);
    mlbpf.AwaitOutput("the child ran");
    EXPECT_EQ(mlbpf.Wait().status, 0);
  }
}

// From mlbpf's first moments until well into its work, however fast this machine is.
class RandomMoments {
 public:
  RandomMoments() {
    const double seconds = Execute({Mlbpf(), "run", "--", "true"}).seconds;
    moments_ = std::uniform_int_distribution<useconds_t>(0, static_cast<int>(seconds * 1.5e6));
  }
  void Sleep() { usleep(moments_(random_)); }

 private:
  std::mt19937 random_{1};
  std::uniform_int_distribution<useconds_t> moments_;
};

TEST(KillingMlbpf, LeavesAnAttachedTargetRightAndUnprobed) {
  RandomMoments moments;
  int while_tracing = 0;
  // In the short form, chance may put too few of the first kills after the probes are on.
  for (int kill = 0; kill < (while_tracing < kKills / 5 ? kMostKills : kKills); ++kill) {
    Child target({Program("core/busy")});
    target.AwaitOutput("started");
    Child mlbpf({Mlbpf(), "attach", std::to_string(target.pid()), "--interval", "20ms"});
    moments.Sleep();
    mlbpf.Signal(SIGKILL);
    while_tracing += mlbpf.Wait().err.starts_with("mlbpf: Tracing");
    const Outcome outcome = target.Wait();
    ASSERT_EQ(outcome.status, 0) << "kill " << kill;
    ASSERT_EQ(outcome.out, "started\nright and unprobed\n");
  }
  EXPECT_GE(while_tracing, kKills / 5);
}

TEST(KillingMlbpf, LeavesItsCommandRightAndUnprobed) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  RandomMoments moments;
  for (int kill = 0; kill < kKills; ++kill) {
    Child mlbpf({Mlbpf(), "run", "--", Program("core/busy")});

    const std::string children = "/proc/" + std::to_string(mlbpf.pid()) + "/task/" +
                                 std::to_string(mlbpf.pid()) + "/children";
    Await("the command", [&] {
      for (absl::string_view pid : absl::StrSplit(*ReadFile(children), ' ', absl::SkipEmpty())) {
        if (ReadFile("/proc/" + std::string(pid) + "/comm").value_or("") == "busy\n") return true;
      }
      return false;
    });
    if (kill % 5 != 0) moments.Sleep();  // The others come while the loader is being held.
    mlbpf.Signal(SIGKILL);
    mlbpf.Wait();
    while (wait(nullptr) > 0) continue;
    ASSERT_EQ(mlbpf.out(), "started\nright and unprobed\n") << "kill " << kill;
  }
}

}  // namespace
}  // namespace mlbpf::test::harm_test
