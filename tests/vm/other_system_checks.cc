// The packages on a kernel without the BPF that mlbpf needs, and on another release of Debian.
#include "absl/strings/str_cat.h"
#include "tests/vm/guest.h"

namespace mlbpf::test {
namespace {

using OldKernel = InGuest;
using OtherSystem = InGuest;

void AwaitLossInService(const Child& leaker) {
  AwaitSlowly("the service to report the loss", [&] {
    RunTool({"mlbpf", "snapshot"});
    return Execute({"mlbpf", "report", "--pid", absl::StrCat(leaker.pid())}).status == 23;
  });
}

TEST_F(OldKernel, InspectAndTheServiceReportALoss) {
  Child leaker({Program("guest/forgetful")});
  leaker.AwaitStep();
  RunTool({"dpkg", "--install", BuildPath("mlbpf.deb")});
  const Outcome inspected = Execute({"mlbpf", "inspect", absl::StrCat(leaker.pid())});
  EXPECT_EQ(inspected.status, 23) << inspected.out << inspected.err;
  EXPECT_THAT(inspected.out,
              ::testing::ContainsRegex("LEAK  [0-9.]+ MiB in [0-9,]+ blocks of 4,0"));
  AwaitLossInService(leaker);
  EXPECT_THAT(Execute({"mlbpf", "status"}).out, ::testing::HasSubstr("it runs on walks alone"));
}

TEST_F(OtherSystem, EachPackageInstallsAndServes) {
  Child leaker({Program("guest/forgetful")});
  leaker.AwaitStep();
  const std::pair<Command, Command> packages[] = {
      {{"dpkg", "--install", BuildPath("mlbpf.deb")}, {"dpkg", "--purge", "mlbpf"}},
      // The only thing that it requires is /bin/sh, which rpm has not installed here.
      {{"rpm", "--install", "--nodeps", "/mlbpf.rpm"}, {"rpm", "--erase", "mlbpf"}}};
  for (const auto& [install, remove] : packages) {
    RunTool(install);
    AwaitLossInService(leaker);
    EXPECT_THAT(Execute({"mlbpf", "status"}).out,
                ::testing::Not(::testing::HasSubstr("walks alone")));
    RunTool(remove);
    EXPECT_NE(Execute({"systemctl", "is-active", "mlbpf"}).status, 0);
  }
}

}  // namespace
}  // namespace mlbpf::test
