// The second boot, which has started the service and the leaking one that the first left behind.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "tests/vm/guest.h"

namespace mlbpf::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

using Rebooted = InGuest;
using Removal = InGuest;

// The service's log of this boot, once it holds `text`.
std::string AwaitLog(const std::string& text) {
  Child reader(HasSystemd() ? Command{"journalctl", "-b", "-f", "-n", "all", "-u", "mlbpf"}
                            : Command{"tail", "-f", "-n", "+1", "/var/log/messages"});
  AwaitSlowly("the log to say " + text, [&] { return reader.out().find(text) != text.npos; });
  return reader.out();
}

TEST_F(Rebooted, TheLogAndTheDiffNameTheLeak) {
  const std::string place = absl::StrCat("drip.c:", LineOf("guest/drip.c", "leak"));
  const std::string log = AwaitLog("at forget_invoice (" + place + ")\n");
  EXPECT_THAT(
      log, ContainsRegex("drip \\(pid [0-9]+(, drip.service)?\\): LEAK [^\n]* at forget_invoice"));
  EXPECT_THAT(log, Not(ContainsRegex("LEAK [^\n]* at replace_cache")));

  const Outcome diff = Execute({"mlbpf", "diff", "@first", "@last"});
  EXPECT_THAT(diff.out, ContainsRegex("forget_invoice[ (]+" + place)) << diff.err;
}

TEST_F(Rebooted, TheHistoryHasTheFirstBoot) {
  const Report report = AskService({"report", "@first-boot"});
  EXPECT_NO_THROW(report.process("guest_checks"));
  EXPECT_THROW(report.process("drip"), std::exception);
}

// Under systemd it meets the limit of its cgroup, and otherwise that of the machine.
TEST_F(Rebooted, AProcessKilledForLackOfMemoryLeavesItsSite) {
  Command command = {Program("guest/hog"), HasSystemd() ? "512" : "8192"};
  if (HasSystemd()) {
    command = InCgroup("small", command);
    Write("/sys/fs/cgroup/small/memory.max", "16M");
  }
  Child hog(command);
  hog.AwaitStep();
  AwaitSlowly("the hog to be probed", [&] { return HasBreakpoints(hog.pid()); });
  EXPECT_EQ(hog.Wait().status, 128 + SIGKILL);

  const std::string place = absl::StrCat("hog.c:", LineOf("guest/hog.c", "hoard"));
  EXPECT_THAT(AwaitLog("its largest site is hoard_frames (" + place + ")"),
              ContainsRegex(absl::StrCat("hog .pid ", hog.pid(), "[^\n]*: OUT OF MEMORY")));
  const Report report = AskService({"report"});
  const Json& process = ProcessIn(report, hog.pid());
  EXPECT_EQ(process["out_of_memory"], true);
  EXPECT_GT(SiteIn(process, "hoard_frames")["live_bytes"], 8 << 20);
  EXPECT_EQ(report.process("drip")["out_of_memory"], false);
}

TEST_F(Removal, TheServiceStopsWithin30SecondsWithAllItsPlacesTaken) {
  constexpr int kPlacesWithPerf = 8;
  std::vector<std::unique_ptr<Child>> sleepers;
  for (int i = 0; i < kPlacesWithPerf; ++i) {
    sleepers.push_back(std::make_unique<Child>(Command{"sleep", "1h"}));
  }
  AwaitSlowly("all places to be taken", [] {
    sleep(1);
    return AskService({"status"}).json["processes"]["traced"] >= kPlacesWithPerf;
  });
  EXPECT_GT(CountBpfPrograms(), 0);
  const Outcome stop = Execute({"systemctl", "stop", "mlbpf"});
  std::cout << "The service stopped in " << stop.seconds << " s.\n";
  EXPECT_LT(stop.seconds, 30);
  EXPECT_THAT(RunTool({"systemctl", "show", "-pResult,NRestarts", "mlbpf"}),
              ::testing::UnorderedElementsAre("Result=success", "NRestarts=0"));
  for (const auto& sleeper : sleepers) EXPECT_FALSE(HasBreakpoints(sleeper->pid()));
  EXPECT_FALSE(HasBreakpoints(MainPid("drip")));
  EXPECT_FALSE(HasBreakpoints(1));
}

TEST_F(Removal, KeepsTheConfigAndHistoryUntilThePurge) {
  RunTool({"dpkg", "--remove", "mlbpf"});
  EXPECT_FALSE(std::filesystem::exists("/usr/bin/mlbpf"));
  EXPECT_TRUE(std::filesystem::exists(kConfig));
  EXPECT_TRUE(std::filesystem::exists(kHistory));
  RunTool({"dpkg", "--purge", "mlbpf"});
  EXPECT_THAT(RunTool({"find", "/etc", "/var/lib", "-name", "*mlbpf*"}),
              ::testing::ElementsAre("/etc/mlbpf-guest"));
}

}  // namespace
}  // namespace mlbpf::test
