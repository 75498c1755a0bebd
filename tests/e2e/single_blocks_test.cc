#include <sstream>

#include "tests/support/heaps.h"

namespace mlbpf::test::single_blocks_test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

Command Aged(int pause_ms, int released) {
  return {Program("heaps/aged_blocks"), std::to_string(pause_ms), std::to_string(released)};
}

Json OnlyBlockIn(const Report& report, const std::string& function, int64_t size) {
  for (const Json& site : SitesIn(report.process(), function)) {
    if (site["live_bytes"] == size) return site.at("blocks").at(0);
  }
  return nullptr;
}

TEST(ShowAllocs, ListsAddressSizeAgeAndThread) {
  const Report report = Trace({"--show-allocs", "--all"}, Aged(300, 0));
  std::istringstream own_record(report.out);
  const Json old = OnlyBlockIn(report, "make_old", 111);
  const Json young = OnlyBlockIn(report, "make_young", 222);
  for (const Json& block : {old, young}) {
    std::string address;
    int thread = 0;
    own_record >> address >> thread;
    EXPECT_EQ(block.at("address"), address);
    EXPECT_EQ(block.at("thread"), thread);
    EXPECT_THAT(report.err,
                AllOf(HasSubstr(address), HasSubstr("thread " + std::to_string(thread))));
  }
  EXPECT_EQ(old["size"], 111);
  EXPECT_GE(old["age_ns"].get<int64_t>() - young["age_ns"].get<int64_t>(), 300'000'000);
  EXPECT_LT(old["age_ns"], report.seconds * 1e9);
}

TEST(Older, KeepsExactlyTheBlocksOfThatAge) {
  const TempDir scratch;
  const Report all = Trace({"--show-allocs", "-o", scratch / "history"}, Aged(300, 0));
  const int64_t young_ms =
      OnlyBlockIn(all, "make_young", 222).at("age_ns").get<int64_t>() / 1'000'000;
  const Outcome outcome = Execute({Mlbpf(), "report", scratch / "history", "--json", "-", "--older",
                                   std::to_string(young_ms + 150) + "ms"});
  const Report older = {outcome, Json::parse(outcome.out)};
  EXPECT_EQ(OnlyBlockIn(older, "make_old", 111), OnlyBlockIn(all, "make_old", 111));
  EXPECT_EQ(OnlyBlockIn(older, "make_young", 222), nullptr);
}

TEST(Older, FiltersALiveCaptureToo) {
  EXPECT_NE(OnlyBlockIn(Trace({"--older", "200ms"}, Aged(300, 0)), "make_old", 111), nullptr);
  EXPECT_EQ(BlocksOf(Trace({"--older", "1h"}, Aged(0, 0)).process(), "malloc").size(), 0);
}

TEST(KeepFreed, KeepsBothStacksOfReleasedBlocks) {
  const Report report = Trace({"--keep-freed", "--show-allocs"}, Aged(0, 50));
  const Json& process = report.process();
  int kept = 0;
  for (const Json& block : process.at("freed_blocks")) {
    if (block["size"] != 33) continue;
    ++kept;
    EXPECT_EQ(block["free_stack"][0]["line"], LineOf("heaps/aged_blocks.c", "release"));
    EXPECT_EQ(process["sites"][block["site"].get<size_t>()]["stack"][0]["function"], "make_many");
  }
  EXPECT_EQ(kept, 50);
  EXPECT_EQ(Trace({"--show-allocs"}, Aged(0, 50)).process()["freed_blocks"], Json::array());
}

TEST(KeepFreed, KeepsABoundedNumber) {
  const Report report = Trace({"--keep-freed", "--show-allocs", "--depth", "1"}, Aged(0, 200'000));
  const Json& process = report.process();
  EXPECT_EQ(CountsIn(process, "make_many", "malloc"), (Counts{200'000, 200'000, 0}));
  EXPECT_THAT(process["freed_blocks"].size(), AllOf(::testing::Gt(60'000), ::testing::Le(65'536)));
}

}  // namespace
}  // namespace mlbpf::test::single_blocks_test
