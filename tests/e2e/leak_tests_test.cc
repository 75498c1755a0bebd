// mlbpf::testing as its users meet it: from a project of their own, and with a real tracer.
#include <sys/stat.h>

#include "mlbpf/matchers.h"
#include "tests/support/paths.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
namespace leaks = ::mlbpf::testing;

class LeakTestExample : public ::testing::Test {
 protected:
  void Build(const Command& settings) {
    RunTool(Command{"cmake", "-G", "Ninja", "-S", SourcePath("examples/leak_test"), "-B", build_,
                    "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"} +
            settings);
    // With these settings, ccache serves a later run although its folder has another name.
    RunTool({"env", "CCACHE_BASEDIR=" + scratch_.path(), "CCACHE_NOHASHDIR=1", "cmake", "--build",
             build_});
  }
  Outcome RunExample(const std::string& name, const Command& launcher = {}) {
    return Execute(launcher + Command{build_ + "/parser_test", "--gtest_filter=*." + name});
  }

  TempDir scratch_;
  const std::string build_ = scratch_ / "build";
};

TEST_F(LeakTestExample, InstalledItFailsOnTheLeakAndPassesOnceMended) {
  RunTool({"cmake", "--install", BuildPath(""), "--prefix", scratch_ / "staged"});
  RunTool({"mv", scratch_ / "staged", scratch_ / "moved prefix"});
  const Command unprivileged = {"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"};
  ASSERT_EQ(chmod(scratch_.path().c_str(), 0755), 0);

  Build({"-DCMAKE_PREFIX_PATH=" + scratch_ / "moved prefix"});
  Outcome outcome = RunExample("FreesWhatItAllocates");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("which grew by 1500 bytes"), HasSubstr("which lost 1"),
                                 HasSubstr("IsSetting(char const*)"), HasSubstr("parser.cc:7")));
  outcome = RunExample("DoesNotGrow", unprivileged);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("which grew by 6"));

  Build({"-DMENDED=ON"});
  outcome = RunExample("*");
  EXPECT_THAT(outcome.out, HasSubstr("[  PASSED  ] 2 tests"));
  EXPECT_THAT(RunExample("DoesNotGrow", unprivileged).out, HasSubstr("[  PASSED  ] 1 test"));

  // What cannot be measured must not pass.
  outcome = RunExample("FreesWhatItAllocates", unprivileged);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("mlbpf has ended"));
  RunTool({"strip", build_ + "/parser_test"});
  EXPECT_THAT(RunExample("FreesWhatItAllocates").out, HasSubstr("do not strip"));
}

TEST_F(LeakTestExample, FetchedItUsesTheProgramOnThePath) {
  Build({"-DMLBPF_SOURCE=" + SourcePath("")});
  const Outcome outcome = RunExample("FreesWhatItAllocates", {"env", "PATH=" + BuildPath("")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("which grew by 1500 bytes"));
}

TEST(LeakTestTracer, CountsAnotherProcessExactlyAndSaysWhenItHasEnded) {
  Child target({Program("growth/leak")});
  target.AwaitOutput("ready");
  leaks::Tracer tracer(target.pid());
  const leaks::Snapshot before = tracer.TakeSnapshot();
  target.Send("sss");
  target.AwaitOutput("step 3 done");
  const leaks::Snapshot change = tracer.TakeSnapshot() - before;
  EXPECT_EQ(change.live_bytes("lose_records"), 3 * 64 * 4096);
  EXPECT_THAT(change, Not(leaks::LostNothing()));
  target.Wait();
  EXPECT_THAT([&] { tracer.TakeSnapshot(); },
              ::testing::ThrowsMessage<leaks::Error>(HasSubstr("has ended")));
}

TEST(LeakTestTracer, TellsACacheFromALeakAndLeavesOutItsOwnBlocks) {
  leaks::Tracer tracer;
  const leaks::Snapshot before = tracer.TakeSnapshot();
  const leaks::Snapshot copy = before;  // NOLINT(performance-*): copying is being tested.
  const std::vector<char> cache(12345);
  const leaks::Snapshot change = tracer.TakeSnapshot() - copy;
  EXPECT_EQ(change.live_bytes(), 12345) << change;
  EXPECT_THAT(change, AllOf(leaks::LostNothing(), leaks::FigureGrewByLessThan("fds", 1)));
}

}  // namespace
}  // namespace mlbpf::test
