#include "report/metrics.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test {
namespace {

using testing::HasSubstr;
using testing::Not;

Process Losing(const std::string& command, int64_t bytes) {
  Process process =
      ProcessOf({JudgedSite(StackOf({{"draft", 17}}), {1, bytes}, Verdict::kDefinitelyLost)});
  process.command = command;
  process.scanned = true;
  return process;
}

std::string MetricsOf(std::vector<Process> processes) {
  return RenderMetrics({.latest = std::make_shared<Snapshot>(SnapshotOf(std::move(processes)))});
}

TEST(Metrics, MoreProcessesMakeNoMoreSeriesAndNoByteGoesMissing) {
  const auto crowd = [](int count) {
    std::vector<Process> processes;
    for (int i = 1; i <= count; ++i) processes.push_back(Losing(absl::StrCat("p", i), i));
    return MetricsOf(processes);
  };
  const std::string text = crowd(1000);
  EXPECT_EQ(std::ranges::count(text, '\n'), std::ranges::count(crowd(100), '\n'));
  EXPECT_THAT(text, HasSubstr("mlbpf_process_lost_bytes{command=\"p951\"} 951\n"));
  EXPECT_THAT(text, HasSubstr(absl::StrCat("mlbpf_process_lost_bytes{command=\"(other)\"} ",
                                           950 * 951 / 2, "\n")));
  EXPECT_THAT(text, HasSubstr("{command=\"p1000\",site=\"draft (billing.cc:17)\"} 1000\n"));
}

TEST(Metrics, ProcessesOfOneNameAreToldApartByTheirContainersUpToALimit) {
  std::vector<Process> processes;
  for (int i = 1; i <= 1000; ++i) {
    processes.push_back(Losing("python", i));
    processes.back().workload.container = {"9f2c", "web", absl::StrCat("web-\"", i), "shop"};
  }
  const std::string text = MetricsOf(processes);
  EXPECT_THAT(
      text,
      HasSubstr(
          R"(lost_bytes{command="python",container="web",pod="web-\"801",namespace="shop"} 801)"));
  EXPECT_THAT(text, HasSubstr(absl::StrCat("process_lost_bytes{command=\"python\"} ", 800 * 801 / 2,
                                           "\n")));
}

TEST(Metrics, AnUncertainLossRaisesNoAlertButIsShown) {
  Process swapped = Losing("swapped", 7);
  swapped.sites[0].uncertain = true;
  const std::string text = MetricsOf({swapped});
  EXPECT_THAT(text, HasSubstr("mlbpf_process_lost_bytes{command=\"swapped\"} 0\n"));
  EXPECT_THAT(text, HasSubstr("mlbpf_process_uncertain_lost_bytes{command=\"swapped\"} 7\n"));
  EXPECT_THAT(text, Not(HasSubstr("mlbpf_site_lost_bytes{")));
}

TEST(Metrics, NamesThatLookAlikeShareOneSeries) {
  EXPECT_THAT(MetricsOf({Losing("a\n", 1), Losing("a\\x0a", 2)}),
              HasSubstr(R"(mlbpf_process_lost_bytes{command="a\\x0a"} 3)"));
}

TEST(Metrics, WhatIsUnknownOrOverHasNoSample) {
  Process untraced = ProcessOf({});
  untraced.coverage = Coverage::kCounters;
  untraced.scanned = false;
  Process ended = Losing("ended", 5);
  ended.ended = true;
  ended.errors.push_back({.kind = MemoryErrorKind::kDoubleFree, .count = 2});
  const std::string text = MetricsOf({untraced, ended});
  EXPECT_THAT(text, Not(testing::ContainsRegex("(live_bytes|lost_bytes|growing)\\{")));
  EXPECT_THAT(text, HasSubstr("mlbpf_processes{coverage=\"counters\"} 1\n"));
  EXPECT_THAT(text, HasSubstr("errors{command=\"ended\",kind=\"double-free\"} 2\n"));
}

}  // namespace
}  // namespace mlbpf::test
