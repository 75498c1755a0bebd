#include <sys/mman.h>

#include <cstring>

#include "base/fd.h"
#include "mlbpf/matchers.h"
#include "tests/support/paths.h"

namespace mlbpf::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::PrintToString;

constexpr int64_t kMiB = 1 << 20;

auto Says(const std::string& words) { return ::testing::ThrowsMessage<Error>(HasSubstr(words)); }

Site SiteIn(const std::string& function, uint64_t offset, int64_t bytes, int64_t lost = 0) {
  return {"malloc", {{function, "a.cc", 7, "/bin/a", offset}}, 1, bytes, lost > 0, lost};
}
Snapshot With(const std::vector<Site>& sites) {
  return {.pid = 7, .figures = {{"fds", 3}}, .sites = sites, .why_unjudged = ""};
}

#ifndef MLBPF_SANITIZED  // A sanitizer's own memory would count.
TEST(TestingLibrary, SeesTouchedMemoryAndDescriptors) {
  const Snapshot before = TakeSnapshot();
  const Fd file(open("/dev/null", O_RDONLY));
  void* memory = mmap(nullptr, 8 * kMiB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memset(memory, 1, 8 * kMiB);
  const Snapshot change = TakeSnapshot() - before;
  EXPECT_THAT(change, AllOf(Not(GrewByLessThan(8 * kMiB)), GrewByLessThan(9 * kMiB)));
  EXPECT_THAT(change, AllOf(Not(FigureGrewByLessThan("fds", 1)), FigureGrewByLessThan("fds", 2)));
  munmap(memory, 8 * kMiB);
  EXPECT_THAT(TakeSnapshot() - before, GrewByLessThan(kMiB));
}
#endif

TEST(TestingLibrary, SubtractsSiteBySite) {
  const Snapshot change =
      With({SiteIn("same()", 1, 50), SiteIn("cache(int)", 2, 900), SiteIn("leak", 3, 16, 16)}) -
      With({SiteIn("gone", 4, 100), SiteIn("cache(int)", 2, 200), SiteIn("same()", 1, 50)});
  EXPECT_EQ(change.sites->size(), 3);
  EXPECT_EQ(change.live_bytes(), 616);
  EXPECT_EQ(change.live_bytes("cache"), 700);
  EXPECT_EQ(change.live_bytes("gone"), -100);
  EXPECT_EQ(change.lost_bytes(), 16);
  EXPECT_THAT(change, AllOf(GrewByLessThan(617), Not(GrewByLessThan(616)), Not(LostNothing())));
  EXPECT_THAT(With({SiteIn("cache", 2, 900)}) - With({}), LostNothing());
}

TEST(TestingLibrary, PrintsLeaksFirstAndNamesAsText) {
  const std::string text =
      PrintToString(With({SiteIn("cache", 1, 900), SiteIn("leak\x1b[2J", 2, 16, 16)}));
  EXPECT_THAT(text, HasSubstr("leak\\x1b[2J  a.cc:7"));
  EXPECT_LT(text.find("leak"), text.find("cache"));
}

TEST(TestingLibrary, WhatWasNotMeasuredIsAnError) {
  const Snapshot figures = TakeSnapshot();
  EXPECT_THAT([&] { ::testing::Value(figures, LostNothing()); }, Says("no tracer"));
  EXPECT_THAT([&] { figures.live_bytes(); }, Says("no sites"));
  EXPECT_THAT([&] { figures.figure("rss"); }, Says("rss_bytes"));
  EXPECT_THAT([&] { With({}) - figures; }, Says("only one"));
  EXPECT_THAT([] { TakeSnapshot(1 << 30); }, Says("No such file"));
  EXPECT_THAT([] { Tracer tracer(0); }, Says("not the pid"));
  EXPECT_THAT([] { Tracer tracer(getpid(), {}, "/no/mlbpf"); }, Says("cannot run /no/mlbpf"));
  EXPECT_THAT([] { Tracer tracer(getpid(), {}, "false"); }, Says("mlbpf has ended"));
}

TEST(TestingLibrary, ASeriesLoadsAsItWasSaved) {
  const test::TempDir dir;
  std::vector<Snapshot> series = {TakeSnapshot(), With({SiteIn("leak", UINT64_MAX, 16, 16)})};
  series[1].name = "after \"load\"\n";
  SaveSeries(dir / "series", series);
  const std::vector<Snapshot> loaded = LoadSeries(dir / "series");
  ASSERT_EQ(loaded.size(), 2);
  EXPECT_EQ(loaded[0].figures, series[0].figures);
  EXPECT_EQ(loaded[0].seconds, series[0].seconds);
  EXPECT_FALSE(loaded[0].sites.has_value());
  EXPECT_EQ(loaded[1].name, series[1].name);
  EXPECT_EQ(loaded[1].lost_bytes("leak"), 16);
  EXPECT_TRUE((loaded[1] - series[1]).sites->empty());
}

TEST(TestingLibrary, ABadSeriesNamesItsLineAndAnEditedOneLoads) {
  const test::TempDir dir;
  const std::string path = dir / "series";
  SaveSeries(path, {With({})});
  std::string line = ReadFile(path).value();
  line.pop_back();
  const auto load = [&](const std::string& text) {
    EXPECT_TRUE(WriteFile(path, text).ok());
    return LoadSeries(path);
  };
  EXPECT_EQ(load("\xef\xbb\xbf" + line + "\r\n\r\n" + line).size(), 2);
  EXPECT_THAT([&] { load(line + "\n" + line.substr(0, 20)); }, Says("line 2: it is cut short"));
  EXPECT_THAT([&] { load("[1]"); }, Says("not a snapshot"));
  EXPECT_THAT([&] { load(R"({"mlbpf_series": 2})"); }, Says("newer version"));
  EXPECT_THAT([&] { SaveSeries(dir / "no/folder", {}); }, Says("No such file"));
}

}  // namespace
}  // namespace mlbpf::testing
