// Scans leave swapped pages in swap, unless they are told otherwise.
#include <sys/swap.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "tests/support/verdicts.h"
#include "tests/vm/guest.h"

namespace mlbpf::test {
namespace {

using Swap = InGuest;

int64_t PagesSwappedIn() {
  const std::string counters = ReadFile("/proc/vmstat").value();
  return std::stoll(counters.substr(counters.find("pswpin ") + 7));
}

Json FirstSnapshotOf(Attachment& attachment, const std::string& lines) {
  attachment.CatchUp();
  return Json::parse(ReadFile(lines).value())["processes"][0];
}

TEST_F(Swap, IsLeftUnreadAndMakesLossesUncertainUnlessItMayBeRead) {
  RunTool({"dd", "if=/dev/zero", "of=/swap", "bs=1M", "count=16"});
  RunTool({"mkswap", "/swap"});
  ASSERT_EQ(swapon("/swap", 0), 0);
  const absl::Cleanup off = [] { swapoff("/swap"); };
  Write("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
  Child target(InCgroup("swapped", {Program("guest/far_pages"), "swap"}));
  target.AwaitOutput("ready");
  Attachment careful(target, {"--check", "overflow", "--json-lines", "/run/careful"});
  Attachment thorough(target, {"--read-swap", "--json-lines", "/run/thorough"});
  target.Send("go\n");
  target.AwaitOutput("done");
  // Pages that were written out stay cached until memory is wanted.
  AwaitSlowly("the pages to leave memory", [] {
    WriteFile("/sys/fs/cgroup/swapped/memory.reclaim", "64M").IgnoreError();
    return std::stoll(ReadFile("/sys/fs/cgroup/swapped/memory.current").value()) < 1 << 20;
  });

  const int64_t before = PagesSwappedIn();
  const Json doubtful = FirstSnapshotOf(careful, "/run/careful");
  EXPECT_EQ(PagesSwappedIn(), before);
  EXPECT_THAT(doubtful["scan_note"].dump(),
              ::testing::ContainsRegex("6.[0-9] MiB in swap was not read .--read-swap"));
  EXPECT_THAT(doubtful["errors"], ::testing::IsEmpty());
  EXPECT_EQ(LostBlocks(SiteIn(doubtful, "lose_control")), 1);
  for (const Json& site : LeakingSites(doubtful)) EXPECT_EQ(site["uncertain"], true);

  const Json sure = FirstSnapshotOf(thorough, "/run/thorough");
  EXPECT_GT(PagesSwappedIn(), before + 1024);
  EXPECT_EQ(sure["scan_note"], nullptr);
  ASSERT_EQ(LeakingSites(sure).size(), 1);
  EXPECT_EQ(SiteIn(sure, "lose_control")["uncertain"], false);
}

}  // namespace
}  // namespace mlbpf::test
