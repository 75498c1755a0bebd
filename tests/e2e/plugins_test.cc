// A file's probes come off when it is unmapped, so that the file can be overwritten.
#include "tests/support/plugins.h"

#include <algorithm>
#include <filesystem>

#include "gmock/gmock.h"
#include "proc/process_dir.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"
#include "tests/support/watched.h"

namespace mlbpf::test::plugins_test {
namespace {

// As the kernel lists them: a link is a descriptor.
int CountLinks(pid_t tracer) {
  const ProcessDir process(tracer);
  return std::ranges::count_if(process.List("fd").value(), [&](int fd) {
    return process.ReadLink("fd/" + std::to_string(fd)).value_or("").ends_with("link");
  });
}

class OverwrittenPlugin : public testing::Test {
 protected:
  TempDir directory_;
  const std::string file_ = directory_ / "live.so";
};

TEST_F(OverwrittenPlugin, GivesItsOwnResultsUnderRun) {
  const Command host = ReloadsPlugin("quick", file_);
  const Report report = Trace({}, host);
  EXPECT_EQ(report.out, Execute(host).out);
  EXPECT_EQ(report.process()["coverage"], "exact");
  // Each load of the C++ runtime makes a pool for exceptions, which its unloading loses.
  int lost = 0;
  for (const Json& site : report.process()["sites"]) {
    if (site.contains("verdicts")) lost += site["verdicts"]["definitely_lost"]["blocks"].get<int>();
  }
  EXPECT_EQ(lost, 4);
  EXPECT_EQ(report.process()["errors"].size(), 0);
}

TEST_F(OverwrittenPlugin, HasProbesOnlyWhileItIsLoaded) {
  Child mlbpf(Command{Mlbpf(), "run", "--error-exitcode", "0"} + kPluginsResource + Command{"--"} +
              ReloadsPlugin("step", file_));
  mlbpf.AwaitStep();
  const int without = CountLinks(mlbpf.pid());
  for (int version = 0; version < 4; ++version) {
    mlbpf.Step();
    mlbpf.AwaitStep();
    EXPECT_GT(CountLinks(mlbpf.pid()), without);
    mlbpf.Step();
    mlbpf.AwaitStep();
    EXPECT_EQ(CountLinks(mlbpf.pid()), without);
  }
  EXPECT_EQ(mlbpf.Wait().status, 0);
}

TEST_F(OverwrittenPlugin, WithAResourceLosesItsProbesUnderAttach) {
  const std::string untraced = Execute(ReloadsPlugin("step", file_)).out;
  Child host(ReloadsPlugin("step", file_));
  host.AwaitStep();
  host.Step();
  host.AwaitStep();
  Attachment attachment(host, kPluginsResource);
  const int loaded = CountLinks(attachment.mlbpf().pid());
  host.Step();
  host.AwaitStep();
  Await("its links to go", [&] { return CountLinks(attachment.mlbpf().pid()) < loaded; });
  host.Step();
  host.AwaitStep();
  Await("the new version's links", [&] { return CountLinks(attachment.mlbpf().pid()) == loaded; });
  host.Step();
  host.AwaitStep();
  const Report report = attachment.Stop();
  EXPECT_EQ(host.Wait().out, untraced);
  EXPECT_EQ(SitesIn(report.process(), "main", "sums").size(), 1) << report.out;
}

// The first sum after each load is made before the probes are back, and forgotten after that.
TEST_F(OverwrittenPlugin, ThatIsOnlyLoadedAgainIsNotAccused) {
  Child host({Program("untidy/reopens_plugin"), Program("guest/libfirst_version.so")});
  host.AwaitStep();
  Attachment attachment(host, kPluginsResource);
  for (int step = 0; step < 6; ++step) {
    host.Step();
    host.AwaitStep();
    attachment.CatchUp();
  }
  const Json process = attachment.Stop().process();
  EXPECT_GE(SiteIn(process, "use_once", "sums")["frees"], 3);
  EXPECT_EQ(process["errors"].size(), 0) << process["errors"];
}

TEST(TouchedLibrary, IsTracedInTheProcessesThatComeLater) {
  const TempDir directory;
  std::filesystem::copy_file(kLibc, directory / "libc.so.6");
  const Report report = Trace({}, {"env", "LD_LIBRARY_PATH=" + directory.path(), "sh", "-c",
                                   R"(touch -d 2001-01-01 "$0"; "$1"; true)",
                                   directory / "libc.so.6", BuildPath("leaky_example")});
  EXPECT_EQ(report.process("leaky_example")["coverage"], "exact");
  EXPECT_EQ(report.status, 23);
}

TEST_F(OverwrittenPlugin, GivesItsOwnResultsUnderTheService) {
  if (!InOwnPidNamespace()) return;
  const std::string untraced = Execute(ReloadsPlugin("step", file_)).out;
  Child host(ReloadsPlugin("step", file_));
  host.AwaitStep();
  Watched watched;
  watched.Until(host.pid(), "since-attach");
  ExpectRightResultsWhileStepping(host, untraced, [&] { watched.service().CatchUp(); });
}

}  // namespace
}  // namespace mlbpf::test::plugins_test
