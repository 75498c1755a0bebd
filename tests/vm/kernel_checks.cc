// --heap kernel, and the programs behind overflows and watchpoints on Debian's kernels.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/vm/guest.h"

namespace mlbpf::test {
namespace {

using Kernel = InGuest;
using TwoProcessors = InGuest;

int64_t BytesInUse(const std::string& slabinfo, const std::string& cache) {
  for (const absl::string_view line : absl::StrSplit(slabinfo, '\n')) {
    const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (words.size() > 3 && words[0] == cache) return std::stoll(words[1]) * std::stoll(words[3]);
  }
  throw std::runtime_error("/proc/slabinfo has no " + cache);
}

Json KernelIn(const Command& arguments) {
  const Outcome outcome =
      Execute(Command{Mlbpf()} + arguments + Command{"--pid", "0", "--json", "-"});
  return Json::parse(outcome.out).at("processes").at(0);
}

TEST_F(Kernel, ShowsAPileOfObjectsGrowAndShrink) {
  const TempDir scratch;
  const std::string history = scratch / "history";
  Child timers({Program("guest/timers")});
  timers.AwaitStep();
  Attachment attachment(timers, {"--heap", "kernel", "-o", history});
  attachment.CatchUp();
  const std::string before = ReadFile("/proc/slabinfo").value();
  for (int step = 0; step < 10; ++step) {
    timers.Step();
    timers.AwaitStep();
    attachment.CatchUp();
  }
  const std::string after = ReadFile("/proc/slabinfo").value();

  const Json grown = KernelIn({"diff", history + "@first", history})["sites"];
  const Json top = *std::ranges::max_element(
      grown, {}, [](const Json& site) { return site["live_bytes"].get<int64_t>(); });
  EXPECT_THAT(Functions(top["stack"]), testing::Contains("__x64_sys_timer_create")) << top;
  EXPECT_EQ(top["live_blocks"], 10000);

  const auto pile = [&] {
    for (const Json& site : Json(KernelIn({"report", history})["sites"])) {
      if (site["stack"] == top["stack"]) return site;
    }
    return Json{{"live_blocks", 0}};
  };
  const Json full = pile();
  EXPECT_EQ(full["heap"], "kernel");
  EXPECT_EQ(full["growing"], true) << full;
  EXPECT_FALSE(full.contains("verdicts"));
  EXPECT_EQ(full["made_by"], absl::StrCat("timers (pid ", timers.pid(), ")"));
  const std::string cache = full["caches"][0]["name"];
  const auto expected = static_cast<double>(BytesInUse(after, cache) - BytesInUse(before, cache));
  EXPECT_NEAR(top["live_bytes"].get<double>(), expected, expected / 10);
  printf("%s grew by %.0f bytes; the site by %.0f\n", cache.c_str(), expected,
         top["live_bytes"].get<double>());

  timers.Step();
  timers.AwaitStep();
  AwaitSlowly("the site to shrink", [&] {
    attachment.CatchUp();
    return pile()["live_blocks"] < 1000;
  });
  EXPECT_EQ(attachment.Stop().status, 0);
}

// The allocating thread waits on its processor, so mlbpf needs another.
TEST_F(TwoProcessors, WatchSiteNamesTheCopy) {
  const Report report = Trace({"--watch-site", "make_label"}, {Program("stomp/copier")});
  ASSERT_EQ(report.process()["errors"].size(), 1) << report.err;
  EXPECT_THAT(Functions(report.process()["errors"][0]["stack"]), testing::Contains("copy_badly"))
      << report.err;
}

// On one processor, the wait for a new stack's verdict can run out.
TEST_F(Kernel, WatchSiteOfAnAbsentFunctionMissesNoBlock) {
  const Report report = Trace({"--watch-site", "absent"}, {Program("stomp/overruns"), "usable"});
  EXPECT_THAT(report.err, testing::HasSubstr("was allocated in absent"));
  EXPECT_THAT(report.err, testing::Not(testing::HasSubstr("hold up the program")));
}

TEST_F(Kernel, WatchNamesTheBadWriter) {
  Child target({Program("stomp/writers")});
  target.AwaitStep();
  Child watch({Mlbpf(), "watch", absl::StrCat(target.pid()), "g_level", "--when", "value < 0"});
  watch.AwaitOutput("Watching");
  EXPECT_EQ(target.Wait().status, 0);
  EXPECT_THAT(watch.Wait().out, testing::HasSubstr("5 times from spoil"));
}

}  // namespace
}  // namespace mlbpf::test
