// Scans of processes that keep running: nothing healthy is accused, and nothing is disturbed.
#include <csignal>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/long_form.h"
#include "tests/support/scans.h"
#include "tests/support/servers.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test::live_scan_test {
namespace {

int64_t LostIn(const Json& process, const std::string& function) {
  const Json site = SiteIn(process, function);
  return site.contains("verdicts") ? LostBlocks(site) : 0;
}

TEST(LiveScan, ALateAttachFindsTheLeakAndNothingElseEachTime) {
  Child service({Program("leaks/service")});
  service.AwaitOutput("ready");
  std::string served;
  for (int run = 0; run < ShortOrLong(4, 20); ++run) {
    Attachment attachment(service);
    service.Send("serve\n");
    service.AwaitOutput(served += "served\n");
    const Report report = attachment.Stop();
    const Json& process = report.process();
    ASSERT_EQ(LeakingSites(process).size(), 1) << report.out;
    // Of 200. Stale pointers in freed memory may hide a few.
    EXPECT_GE(LostIn(process, "lose_receipt"), 190);
    int64_t cached = 0;
    for (const Json& site : SitesIn(process, "cache_answer")) {
      cached += BlocksJudged(site, "reachable");
    }
    EXPECT_EQ(cached, 4000);
    EXPECT_EQ(report.status, 23);
  }
}

TEST(LiveScan, ManyScansNeitherAccuseNorInterruptAProgramThatMovesItsPointers) {
  Child juggler({Program("leaks/juggler")});
  juggler.AwaitOutput("ready");
  Scans scans({std::to_string(juggler.pid())});
  juggler.Send("go\n");
  juggler.AwaitOutput("done");
  int found = 0;
  int made = 0;
  // A short form that starts with bad luck goes on, as far as the long one.
  const auto is_on_target = [&] { return scans.NineInTenAreJudged() && found * 10 >= made * 9; };
  for (; made < (is_on_target() ? ShortOrLong(10, 100) : 100); ++made) {
    found += LostIn(scans.Next("plant_leak")[0], "plant_leak") == 10;
  }
  scans.ExpectNineInTenJudged();
  EXPECT_GE(found * 10, made * 9);
  EXPECT_EQ(juggler.Wait().status, 0);
}

TEST(LiveScan, TheProgramThatIsNeverInterruptedWouldNotice) {
  Child juggler({Program("leaks/juggler")});
  juggler.Send("go\n");
  const std::string directory = absl::StrCat("/proc/", juggler.pid());
  Await("epoll_wait", [&] { return ReadFile(directory + "/syscall")->starts_with("232 "); });
  juggler.Signal(SIGSTOP);
  Await("the stop",
        [&] { return ReadFile(directory + "/stat")->find(") T ") != std::string::npos; });
  juggler.Signal(SIGCONT);
  EXPECT_EQ(juggler.Wait().status, 128 + SIGABRT);
}

int64_t PrivateKiB(const std::string& pid) {
  const std::string text = ReadFile("/proc/" + pid + "/smaps_rollup").value();
  const std::string field = "Private_Dirty:";
  return std::stoll(text.substr(text.find(field) + field.size()));
}

TEST(LiveScan, AForkedChildKeepsSharingItsParentsPages) {
  Child parent({Program("leaks/forked_heap"), "256"});
  parent.AwaitOutput("ready");
  const std::string child = std::to_string(std::stoi(parent.out()));
  const int64_t before = PrivateKiB(child);
  Scans scans({child});
  parent.Send("go\n");
  parent.AwaitOutput("done");
  EXPECT_EQ(LostIn(scans.Next("lose_control")[0], "lose_control"), 1);
  std::cout << "private memory: " << before << " KiB, then " << PrivateKiB(child) << " KiB\n";
  EXPECT_LT(PrivateKiB(child) - before, 1024);
}

TEST(LiveScan, NothingIsLostInNginxUnderLoad) {
  const Nginx nginx(1);
  Scans scans({std::to_string(nginx.workers()[0])});
  const Child load(nginx.Load());
  for (int scan = 0; scan < (scans.NineInTenAreJudged() ? ShortOrLong(10, 30) : 30); ++scan) {
    const int64_t served = nginx.Requests();
    Await("more requests", [&] { return nginx.Requests() > served + 500; });
    EXPECT_GT(scans.Next()[0]["totals"]["live_blocks"], 0);
  }
  scans.ExpectNineInTenJudged();
}

}  // namespace
}  // namespace mlbpf::test::live_scan_test
