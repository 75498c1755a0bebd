// Linux 6.1 puts a stale probe back into a file that was overwritten, which newer kernels do not.

#include "tests/support/plugins.h"
#include "tests/vm/guest.h"

namespace mlbpf::test {
namespace {

using Plugins = InGuest;

TEST_F(Plugins, GiveTheirOwnResultsWhenOverwrittenUnderRun) {
  const Command host = ReloadsPlugin("quick", "/tmp/live.so");
  for (const Command& options : {Command{}, kPluginsResource}) {
    const Report report = Trace(options + Command{"--error-exitcode", "0"}, host);
    EXPECT_EQ(report.out, Execute(host).out);
    EXPECT_EQ(report.status, 0) << report.err;
  }
}

TEST_F(Plugins, GiveTheirOwnResultsWhenOverwrittenUnderAttach) {
  const std::string untraced = Execute(ReloadsPlugin("step", "/tmp/live.so")).out;
  Child host(ReloadsPlugin("step", "/tmp/live.so"));
  host.AwaitStep();
  Attachment attachment(host);
  ExpectRightResultsWhileStepping(host, untraced, [&] { attachment.CatchUp(); });
  attachment.Wait();
}

}  // namespace
}  // namespace mlbpf::test
