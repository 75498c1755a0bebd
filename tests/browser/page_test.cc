// Single views of the page, on histories that are made by hand so that their figures are known.
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/units.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "store/history_writer.h"
#include "tests/support/browser.h"
#include "tests/support/histories.h"
#include "tests/support/listening.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test::page_test {
namespace {

using absl::StrCat;

constexpr int64_t kMiB = 1 << 20;
// Ties, and amounts just under the next unit.
constexpr int64_t kHardToRound[] = {kMiB - 100, 10752, 1280};

StackRef CalledFromMain(std::vector<NamedCall> calls) {
  calls.push_back({"main"});
  return StackOf(calls);
}

std::vector<Site> SitesAt(int64_t number) {
  std::vector<NamedCall> deep;
  for (int depth = 0; depth < 50; ++depth) deep.push_back({StrCat("descend_", depth)});
  const std::string long_name = StrCat("handle<std::pair<int, ", std::string(80, 'T'), "> >()");
  const auto reachable = [](std::vector<NamedCall> calls, Amount live) {
    return JudgedSite(CalledFromMain(std::move(calls)), live, Verdict::kReachable);
  };
  std::vector<Site> sites = {
      reachable({{"fill_cache"}}, {number, 400'000 * number + 900 * number * number}),
      JudgedSite(CalledFromMain({{"lose_invoice"}, {"close_month"}}), {number, 1200 * number},
                 Verdict::kDefinitelyLost),
      reachable({{"drain_pool"}}, {300 - number, 200'000 * (300 - number)}),
      reachable({{"open_job"}}, {}),
      reachable(deep, {1, 40 * kMiB}),
      reachable({{long_name}, {"std::inner"}, {"std::outer"}}, {1, 64}),
      JudgedSite(CalledFromMain({{"keep_middle"}}), {1, 4096}, Verdict::kPossiblyLost)};
  sites[3].allocs = sites[3].frees = 5;
  for (const int64_t bytes : kHardToRound)
    sites.push_back(reachable({{StrCat("round_", bytes)}}, {1, bytes}));
  return sites;
}

Inventory InventoryOfBilling() {
  Inventory inventory = {.allocators = {"glibc"}, .beside_probes = true, .scanned = true};
  inventory.memory = {.in_use_bytes = 100 * kMiB, .free_bytes = 30 * kMiB};
  inventory.groups = {{.type = "billing::Voucher", .live = {9, 9000}, .sites = {{SiteId{1}}}}};
  inventory.holders = {{.root = "g_pool", .retained = {1, 60 * kMiB}},
                       {.root = "g_cache", .retained = {1, 30 * kMiB}, .sites = {{SiteId{0}}}},
                       {.root = "g_names", .retained = {1, 10 * kMiB}}};
  return inventory;
}

Process BillingAt(int64_t number, bool with_blocks) {
  Process process = ProcessOf(SitesAt(number));
  process.scanned = true;
  process.inventory = InventoryOfBilling();
  process.layouts = {{.heap = kMallocHeap, .pinned = {{SiteId{0}, {number, 64}, 8 * kMiB}}}};
  const StackRef opened = process.sites[3].stack;
  process.errors = {{.kind = MemoryErrorKind::kDoubleFree}, {.kind = MemoryErrorKind::kOverflow}};
  process.errors[0].stack = CalledFromMain({{"cancel_job"}});
  process.errors[1].stack = std::make_shared<Stack>();
  for (MemoryError& error : process.errors) {
    error.count = 1;
    error.alloc_stack = opened;
    error.free_stack = CalledFromMain({{"finish_job"}});
  }
  if (with_blocks) process.blocks.emplace();
  for (uint64_t i = 0; with_blocks && i < 7; ++i)
    process.blocks->push_back(
        {0x10000 + i * 500'000, 16, 0, SiteId{0}, 1, false, Verdict::kReachable});
  return process;
}

// It lost 16 bytes once, and grows fast.
Process CacheAt(int64_t number) {
  Process process = ProcessOf(
      {JudgedSite(CalledFromMain({{"start"}}), {1, 16}, Verdict::kDefinitelyLost),
       JudgedSite(CalledFromMain({{"keep"}}), {number, number * kMiB}, Verdict::kReachable)});
  process.key.pid = 77;
  process.command = process.exe = "cache";
  process.scanned = process.sites[1].growing = true;
  process.growth = {.trend = Trend::kGrowing, .bytes_per_second = kMiB};
  return process;
}

class Page : public HistoryTest {
 protected:
  // With `scans_only_last`, it is as `mlbpf run` makes it.
  void Write(int snapshots, bool scans_only_last = false) {
    HistoryWriter writer = HistoryWriter::Open(history_, std::nullopt).value();
    const absl::Time now = absl::Now();
    for (int number = 1; number <= snapshots; ++number) {
      const bool is_last = number == snapshots;
      Snapshot snapshot = SnapshotOf({CacheAt(number), BillingAt(number, is_last)});
      snapshot.time = now + absl::Seconds(number - snapshots);
      snapshot.monotonic_ns = number;
      snapshot.trace_id = 1;
      Process& billing = snapshot.processes[1];
      billing.scanned = is_last || !scans_only_last;
      for (Site& site : billing.sites) {
        if (!billing.scanned) site.verdicts.reset();
      }
      writer.Append(snapshot, is_last).value();
    }
  }

  std::string LiveLink() { return web_.emplace(Command{history_, "--pid", "4242"}).link(); }
  std::string ExportedLink() {
    const std::string file = scratch_ / "view.html";
    RunTool({Mlbpf(), "export", history_, "--pid", "4242", "--format", "html", "-o", file});
    return "file://" + file;
  }
  void PlayLive(const std::string& scene, const std::string& argument = "") {
    Write(10);
    Play(Scene(scene, LiveLink(), argument));
  }

  // Gives how many of the ranges were moved.
  int ExpectTotalsOfDiff(const std::string& link, const std::vector<std::string>& ranges) {
    const Json all = Json::parse(Play(Scene("totals", link, absl::StrJoin(ranges, " "))));
    int moved = 0;
    for (size_t i = 0; i < ranges.size(); ++i) {
      const Json& shown = all.at(i);
      const std::vector<std::string> ends = shown["ends"];
      const Json diff = JsonOf({"diff", At(ends[0]), At(ends[1]), "--pid", "4242"})["processes"][0];
      const int64_t live = diff["totals"]["live_bytes"];
      const Json& invoices = SiteIn(diff, "lose_invoice");
      EXPECT_EQ(shown["sums"], Json(std::vector(4, "+" + FormatSize(live)))) << shown;
      EXPECT_EQ(shown["lost"],
                invoices.contains("verdicts")
                    ? "+" + FormatSize(invoices["verdicts"]["definitely_lost"]["bytes"])
                    : "not scanned");
      EXPECT_EQ(shown["moved"], absl::StrJoin(ends, "-") != ranges[i]) << shown;
      moved += shown["moved"].get<bool>();
    }
    return moved;
  }

  std::optional<WebView> web_;
};

TEST_F(Page, EveryTabsTotalIsThatOfDiffOrTheRangeIsVisiblyMoved) {
  Write(239);
  const std::vector<std::string> ranges = {"1-239", "100-101", "101-102", "17-140", "18-141"};
  EXPECT_EQ(ExpectTotalsOfDiff(LiveLink(), ranges), 0);
  EXPECT_GT(ExpectTotalsOfDiff(ExportedLink() + "#process=4242.0", ranges), 0);
}

TEST_F(Page, AnExportKnowsTheLossOfARangeWhoseStepsDoNotAddUp) {
  Write(10, /*scans_only_last=*/true);
  EXPECT_EQ(ExpectTotalsOfDiff(ExportedLink() + "#process=4242.0", {"2-10", "3-7"}), 0);
}

TEST_F(Page, ASiteThatShrinksIsShown) { PlayLive("shrinking"); }

TEST_F(Page, AnExportOpensOnItsProcessAndThePageSavesItsOwnView) {
  PlayLive("saved", scratch_.path());
  const std::string link = web_->link();
  EXPECT_THAT(*ReadFile(scratch_ / "first.html"),
              testing::Not(testing::HasSubstr(link.substr(link.find('=') + 1, 32))));
  Play(Scene("saved", ExportedLink(), scratch_.path()));
}

TEST_F(Page, OffersTheNearestSnapshotToOneThatWasThinnedAway) {
  Write(10);
  RunTool({"sqlite3", history_, "DELETE FROM snapshots WHERE number IN (3, 4, 5)"});
  Play(Scene("thinned", LiveLink()));
  EXPECT_EQ(ExpectTotalsOfDiff(web_->link(), {"3-9"}), 1);
}

TEST_F(Page, AProcessThatKeepsLosingRanksBeforeAGrowingCache) {
  Write(10);
  Play(Scene("ranking", WebView({history_}).link()));
}

TEST_F(Page, AProcessOpensOnItsSummary) { PlayLive("summary"); }
TEST_F(Page, TheLayoutListsThePinningSitesWithoutSingleBlocks) { PlayLive("pinned"); }
TEST_F(Page, ASparseMapGivesTheNearestBlockAndAClickHoldsIt) { PlayLive("sparse"); }
TEST_F(Page, AnErrorsFunctionsLeadToTheirCallersOrAreNoLinks) { PlayLive("errors"); }
TEST_F(Page, DetailsStayInViewInASmallWindow) { PlayLive("narrow"); }
TEST_F(Page, TheListsOfARangeKeepTheEndThatWasChosen) { PlayLive("lists"); }

TEST_F(Page, TheTableRoundsSearchesHidesAndFolds) {
  std::vector<std::string> amounts;
  for (const int64_t bytes : kHardToRound) amounts.push_back(FormatSize(bytes));
  PlayLive("table", absl::StrJoin(amounts, ","));
}

TEST_F(Page, ANewServiceSaysWhyNothingIsTracedAndADoubleClickTakesOneSnapshot) {
  if (!InOwnPidNamespace()) return;
  Child service(ServiceIn(scratch_) + Command{"--include", "name:nothing"});
  service.AwaitOutput("Watching every process");
  Play(Scene("young", WebView({"--connect", scratch_ / "mlbpf.sock"}).link()));
}

TEST_F(Page, BlamesTheServiceForItsOwnTroublesAndClearsThemAfterwards) {
  if (!InOwnPidNamespace()) return;
  const Credentials credentials;
  std::optional<Child> service;
  const auto start = [&](const std::string& address) {
    return UrlOf(service.emplace(ServiceIn(scratch_) + Command{"--include", "name:nothing"} +
                                 credentials.Listen(address)));
  };
  const std::string url = start("127.0.0.1:0");
  const std::string address = StrCat("127.0.0.1:", PortOf(url));
  const WebView web(credentials.Connect(url));
  Child browser(Scene("troubles", web.link()));
  browser.AwaitStep();
  service->Signal(SIGSTOP);
  browser.AwaitStep();
  service.reset();
  browser.AwaitStep();
  start(address);
  browser.AwaitStep();
  ASSERT_TRUE(WriteFile(credentials.token(), "another-token").ok());
  start(address);
  const Outcome outcome = browser.Wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

}  // namespace
}  // namespace mlbpf::test::page_test
