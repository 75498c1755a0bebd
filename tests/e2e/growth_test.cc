#include <algorithm>
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/capture.h"

namespace mlbpf::test::growth_test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Drives a program of tests/programs/growth, with one snapshot after each of its steps.
class GrowthOf : public testing::Test {
 protected:
  static constexpr int kSteps = 30;

  static void Step(Child& target, Child& mlbpf, const std::string& lines) {
    for (int step = 1; step <= kSteps; ++step) {
      target.Send("s");
      target.AwaitOutput(absl::StrCat("step ", step, " done"));
      mlbpf.Signal(SIGUSR1);
      Await("a snapshot", [&] { return std::ranges::count(*ReadFile(lines), '\n') == step; });
    }
  }

  void Watch(const std::string& name, const Command& options = {}, const Command& launcher = {}) {
    Child target(launcher + Command{Program("growth/" + name)});
    target.AwaitOutput("ready");
    const std::string lines = scratch_ / name;
    Attachment attachment(target, Command{"-o", history_, "--json-lines", lines} + options);
    Step(target, attachment.mlbpf(), lines);
    report_ = attachment.Stop();
    process_ = report_.process();
    text_ = Execute({Mlbpf(), "report", history_}).out;
  }

  static std::vector<std::string> Places(const Json& growing) {
    std::vector<std::string> places;
    for (const Json& part : growing["growth"].value("parts", Json::array())) {
      places.push_back(part["place"]);
    }
    return places;
  }

  std::vector<Json> GrowingSites() const {
    std::vector<Json> sites;
    for (const Json& site : process_["sites"]) {
      if (site["growing"]) sites.push_back(site);
    }
    return sites;
  }

  double FirstPart(const char* rate) const { return process_["growth"]["parts"][0][rate]; }

  TempDir scratch_;
  const std::string history_ = scratch_ / "history.mlbpf";
  Report report_;
  Json process_;
  std::string text_;
};

TEST_F(GrowthOf, ALeakIsInLostBlocks) {
  Watch("leak");
  EXPECT_THAT(Places(process_), ElementsAre("lost-blocks"));
  EXPECT_THAT(GrowingSites(), ElementsAre(SiteIn(process_, "lose_records")));
  EXPECT_THAT(text_, AllOf(ContainsRegex("GROWING  \\+.* is full in "),
                           ContainsRegex("LEAK  .*, growing \\+.*/s, nothing points")));
  EXPECT_THAT(Execute({Mlbpf(), "history", history_}).out, HasSubstr("in lost blocks"));
}

TEST_F(GrowthOf, ACacheIsInReachableBlocksAndIsNoFinding) {
  Watch("cache");
  EXPECT_THAT(Places(process_), ElementsAre("reachable-blocks"));
  EXPECT_THAT(GrowingSites(), testing::UnorderedElementsAreArray(SitesIn(process_, "remember")));
  EXPECT_THAT(text_,
              AllOf(ContainsRegex("REACHABLE  7.5 MiB .*, growing"), Not(HasSubstr("LEAK"))));
  EXPECT_EQ(report_.status, 0);
  EXPECT_EQ(Execute({Mlbpf(), "report", history_, "--fail-on", "growing"}).status, 23);
}

TEST_F(GrowthOf, BlocksIsNotJudgedWithoutAScan) {
  Watch("leak", {"--no-scan"});
  EXPECT_THAT(Places(process_), ElementsAre("live-blocks"));
}

TEST_F(GrowthOf, AWarmUpLevelsOff) {
  Watch("warm_up", {"--fail-on", "growing"});
  EXPECT_EQ(process_["growth"]["trend"], "levelled-off");
  EXPECT_THAT(GrowingSites(), IsEmpty());
  EXPECT_EQ(report_.status, 0);
  EXPECT_THAT(Execute({Mlbpf(), "report", history_ + "@10"}).out, HasSubstr("GROWING"));
}

TEST_F(GrowthOf, ASawtoothIsNone) {
  Watch("sawtooth");
  EXPECT_EQ(process_["growth"]["trend"], "sawtooth");
  EXPECT_THAT(GrowingSites(), IsEmpty());
}

TEST_F(GrowthOf, FragmentationIsInTheAllocatorAndNamesWhatPinsIt) {
  Watch("fragmentation");
  ASSERT_THAT(Places(process_), Not(IsEmpty()));
  EXPECT_EQ(Places(process_)[0], "allocator");
  EXPECT_THAT(
      text_,
      ContainsRegex("FRAGMENTED  1[0-9] MiB free but resident(.|\n)*pinned by .* from keep_label"));

  constexpr int kLabels = kSteps * 32;
  const Json& layout = process_["layouts"][0];
  EXPECT_EQ(layout["live_bytes"], process_["totals"]["live_bytes"]);
  EXPECT_NEAR(layout["resident_bytes"], kLabels * 16384, 1 << 20);
  EXPECT_NEAR(layout["largest_gap_bytes"], 16384, 64);
  const Json& pinned = layout["pinned"][0];
  EXPECT_EQ(process_["sites"][pinned["site"].get<int>()], SiteIn(process_, "keep_label"));
  EXPECT_NEAR(pinned["page_bytes"], kLabels * 4096, 32 * 4096);
  EXPECT_THAT(Execute({Mlbpf(), "report", history_, "--layout"}).out,
              ContainsRegex("up to 32 bytes .* in 96[0-9] blocks"));
}

TEST_F(GrowthOf, AThreadLeakIsInThreads) {
  // Each touches 64 KiB of its stack and a few pages more. When it ends, glibc keeps 16 KiB of
  // them.
  for (const auto& [program, kib] : {std::pair("thread_leak", 72), {"unjoined_threads", 24}}) {
    SCOPED_TRACE(program);
    Watch(program);
    ASSERT_THAT(Places(process_), Not(IsEmpty()));
    EXPECT_EQ(Places(process_)[0], "threads");
    EXPECT_EQ(process_["os"]["stacks"], 1 + 2 * kSteps);
    EXPECT_NEAR(FirstPart("bytes_per_second") / FirstPart("count_per_second"), kib << 10, 12 << 10);
  }
}

TEST_F(GrowthOf, MappingsIsFoundWithoutTracingThem) {
  Watch("mappings", {"--fail-on", "growing"});
  EXPECT_THAT(Places(process_), ElementsAre("mappings"));
  EXPECT_EQ(report_.status, 23);
}

TEST_F(GrowthOf, TracedMappingsHasASiteAndALayout) {
  Watch("mappings", {"--heap", "mmap"});
  EXPECT_THAT(Places(process_), ElementsAre("mappings"));
  EXPECT_THAT(GrowingSites(), ElementsAre(SiteIn(process_, "step", "mmap")));
  EXPECT_EQ(process_["layouts"].back()["heap"], "mmap");
  EXPECT_GE(process_["layouts"].back()["resident_bytes"], kSteps << 20);
}

TEST_F(GrowthOf, ALeakUnderJemallocIsInLostBlocksToo) {
  Watch("small_leak", {}, {"env", "LD_PRELOAD=libjemalloc.so.2"});
  ASSERT_THAT(Places(process_), Not(IsEmpty()));
  EXPECT_EQ(Places(process_)[0], "lost-blocks");
}

TEST_F(GrowthOf, WholePagesThatJemallocPointsToIsLost) {
  Watch("leak", {}, {"env", "LD_PRELOAD=libjemalloc.so.2"});
  EXPECT_THAT(Places(process_), ElementsAre("lost-blocks"));
}

TEST_F(GrowthOf, UnmappedMemoryFilesIsInSharedMemory) {
  Watch("shared_memory");
  EXPECT_THAT(Places(process_), ElementsAre("shared-memory"));
  // Its standard output is a memory file too, of one page.
  EXPECT_EQ(process_["os"]["shared_bytes"], kSteps * (512 << 10) + 4096);
}

TEST_F(GrowthOf, DescriptorsIsCounted) {
  Watch("descriptors");
  EXPECT_THAT(Places(process_), ElementsAre("descriptors"));
  EXPECT_THAT(text_, ContainsRegex("growing \\+[0-9,]+ descriptors/"));
}

TEST_F(GrowthOf, UnreadMessagesIsInTheMachinesSlab) {
  Watch("kernel_slab");
  EXPECT_THAT(Places(report_.json["machine"]), testing::Contains("kernel-slab"));
  EXPECT_THAT(text_, ContainsRegex("The whole machine(.|\n)*kernel slab [a-z0-9_-]+  "));
}

TEST_F(GrowthOf, ACommandOutlastsItsExitAndHasItsRateAndTimeLeft) {
  const std::string lines = scratch_ / "snapshots";
  Child mlbpf({Mlbpf(), "run", "--json-lines", lines, "--", Program("growth/leak")});
  Step(mlbpf, mlbpf, lines);
  mlbpf.Wait();
  const std::vector<std::string> texts = absl::StrSplit(*ReadFile(lines), '\n', absl::SkipEmpty());
  ASSERT_EQ(texts.size(), kSteps + 1);
  EXPECT_THAT(Places(Json::parse(texts.back())["processes"][0]), ElementsAre("lost-blocks"));

  // However uneven the steps were, the rate lies between the slowest and the fastest of them.
  std::vector<double> rates;
  absl::Time previous = absl::InfinitePast();
  for (int i = 0; i < kSteps; ++i) {
    absl::Time time;
    ASSERT_TRUE(absl::ParseTime(absl::RFC3339_full,
                                Json::parse(texts[i])["time"].get<std::string>(), &time, nullptr));
    if (i > 0) rates.push_back(64 * 4096 / absl::ToDoubleSeconds(time - previous));
    previous = time;
  }
  const Json last = Json::parse(texts[kSteps - 1]);
  const Json& growth = last["processes"][0]["growth"];
  const double rate = growth["bytes_per_second"];
  EXPECT_GT(rate, 0.8 * std::ranges::min(rates));
  EXPECT_LT(rate, 1.2 * std::ranges::max(rates));
  const Json& machine = last["machine"];
  const double room =
      growth["limit"] == "cgroup"
          ? last["cgroups"][0]["available_bytes"].get<double>()
          : machine["available_bytes"].get<double>() + machine["swap_free_bytes"].get<double>();
  EXPECT_NEAR(growth["seconds_left"].get<double>() * rate / room, 1, 0.1);
}

}  // namespace
}  // namespace mlbpf::test::growth_test
