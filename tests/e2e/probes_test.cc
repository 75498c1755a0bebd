// What the probes count, against the programs' own sources and against valgrind.
#include <map>
#include <regex>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "tests/support/capture.h"

namespace mlbpf::test::probes_test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class EachWayToProbe : public testing::TestWithParam<Command> {};

TEST_P(EachWayToProbe, CountsEveryFunctionOfGlibcOnce) {
  const Report report = Trace(GetParam(), {Program("core/every_function")});
  const Json& process = report.process();
  EXPECT_EQ(report.status, 0) << report.err;
  EXPECT_EQ(process["coverage"], "exact");
  const std::map<std::string, int> sizes = {
      {"by_malloc", 11},           {"by_calloc", 12},         {"by_realloc_of_null", 13},
      {"by_realloc", 1400},        {"by_reallocarray", 1500}, {"by_aligned_alloc", 192},
      {"by_memalign", 18},         {"by_valloc", 19},         {"by_pvalloc", 20},
      {"by_malloc_of_nothing", 0}, {"by_posix_memalign", 21}};
  int live_bytes = 50 * 2;
  for (const auto& [function, size] : sizes) {
    const Json site = SiteIn(process, function);
    EXPECT_EQ(site["stack"][0]["function"], function);
    EXPECT_EQ(site["allocs"], 1) << function;
    EXPECT_EQ(site["live_bytes"], size) << function;
    live_bytes += size;
  }
  EXPECT_EQ(SiteIn(process, "by_malloc")["stack"][0]["line"],
            LineOf("core/every_function.c", "malloc"));
  EXPECT_THAT(SitesIn(process, "failing"), IsEmpty());
  EXPECT_EQ(process["totals"], Json({{"allocs", 65},
                                     {"frees", 4},
                                     {"allocated_bytes", live_bytes + 1 + 2 + 100000 + 4},
                                     {"live_blocks", 61},
                                     {"live_bytes", live_bytes},
                                     {"peak_bytes", live_bytes + 100000}}));
}

INSTANTIATE_TEST_SUITE_P(, EachWayToProbe,
                         testing::Values(Command{}, Command{"--uprobes", "perf"},
                                         Command{"--returns", "trampolines"},
                                         Command{"--unwind", "user-space"}));

TEST(SizeFilter, CountsOnlyBlocksWithinItsBoundsAndAccusesNoOthers) {
  const Report report =
      Trace({"--min-size", "12", "--max-size", "19"}, {Program("core/every_function")});
  EXPECT_EQ(report.status, 0) << report.err;
  EXPECT_EQ(report.process()["totals"]["allocs"], 4);
  EXPECT_EQ(report.process()["totals"]["live_bytes"], 12 + 13 + 18 + 19);
}

TEST(Storage, GrowsToHoldTwoMillionBlocks) {
  const Report report = Trace({}, {Program("core/hoard"), "2000000"});
  EXPECT_EQ(report.status, 0) << report.err;
  const Json site = SiteIn(report.process(), "hoard");
  EXPECT_EQ(site["allocs"], 2'000'000);
  EXPECT_EQ(site["frees"], 1'000'000);
  EXPECT_EQ(site["verdicts"]["reachable"]["blocks"], 1'000'000);
}

void ExpectIncomplete(const Report& report) {
  EXPECT_EQ(report.status, 125);
  EXPECT_THAT(report.err, HasSubstr("dropped"));
  EXPECT_THAT(report.err, Not(HasSubstr("no leaks")));
  EXPECT_THAT(report.process()["errors"], IsEmpty());
}

TEST(Storage, BlocksThatDoNotFitAreCountedAsDropped) {
  const Report report = Trace({"--max-blocks", "100"}, {Program("core/hoard"), "1000"});
  ExpectIncomplete(report);
  EXPECT_EQ(report.process()["dropped_events"], 1001 - 100);
  EXPECT_EQ(SiteIn(report.process(), "hoard")["uncertain"], true);
}

TEST(Storage, SitesThatDoNotFitAreCountedAsDropped) {
  const Report report = Trace({"--max-sites", "1"}, {Program("core/hoard"), "1000"});
  ExpectIncomplete(report);
  EXPECT_EQ(report.process()["dropped_events"], 1000);
}

Json TotalsOfValgrind(const Command& command) {
  const Outcome outcome =
      Execute(Command{"valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no"} + command);
  const std::string text = absl::StrReplaceAll(outcome.err, {{",", ""}});
  std::smatch live, total;
  if (!std::regex_search(text, live, std::regex(R"(at exit: (\d+) bytes in (\d+) blocks)")) ||
      !std::regex_search(text, total, std::regex(R"((\d+) allocs (\d+) frees (\d+) bytes)"))) {
    throw std::runtime_error(outcome.err);
  }
  return {{"allocs", std::stoll(total[1])},
          {"frees", std::stoll(total[2])},
          {"allocated_bytes", std::stoll(total[3])},
          {"live_blocks", std::stoll(live[2])},
          {"live_bytes", std::stoll(live[1])}};
}

TEST(StockPrograms, TotalsEqualValgrinds) {
  const std::string text = SourcePath("LICENSE");
  const std::vector<Command> commands = {
      {"expr", "1", "+", "2"},
      {"sort", "-S", "1M", "--parallel=1", text},
      {"ptx", SourcePath("CMakeLists.txt")},
      {"grep", "-cE", "free|soft+ware", text},
      {"sed", "-E", "s/(a+)(.)/\\2\\1/g", text},
      {"find", SourcePath("userspace"), "-name", "*.h"},
      {"diff", text, SourcePath("CMakeLists.txt")},
      {"tar", "-cf", "-", "-C", SourcePath(""), "LICENSE"},
      {"ls", "-lR", SourcePath("bpf")},
      {"sqlite3", ":memory:",
       "create table t as select value from generate_series(1, 2000); select sum(value) from t"},
      {"apt-config", "--version"},
  };
  for (const Command& command : commands) {
    SCOPED_TRACE(absl::StrJoin(command, " "));
    const Report report = Trace({}, command);
    Json totals = report.process()["totals"];
    totals.erase("peak_bytes");
    EXPECT_GT(totals["allocs"], 0);
    EXPECT_EQ(totals, TotalsOfValgrind(command));
    EXPECT_THAT(report.process()["errors"], IsEmpty());
  }
}

}  // namespace
}  // namespace mlbpf::test::probes_test
