#include "report/finding_logger.h"

#include <cstdint>
#include <utility>

#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "model/inventory.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

auto Item(Priority priority, const testing::Matcher<const std::string&>& text) {
  return AllOf(Field(&LogEntry::priority, priority), Field(&LogEntry::text, text));
}

Site LostIn(const std::string& function, Amount amount) {
  return JudgedSite(StackOf({{function, 17}, {"main", 40}}), amount, Verdict::kDefinitelyLost);
}

TEST(FindingLogger, TellsALostSiteOnceEvenIfAScanMissesItInBetween) {
  FindingLogger news;
  EXPECT_THAT(news.In(SnapshotOf({ProcessOf({LostIn("draft", {2, 64})})})),
              ElementsAre(Item(Priority::kNotice,
                               StartsWith("billing (pid 4242): LEAK  64 bytes in 2 blocks at draft "
                                          "(billing.cc:17)\n"))));
  EXPECT_THAT(news.In(SnapshotOf({ProcessOf({})})), IsEmpty());
  EXPECT_THAT(news.In(SnapshotOf({ProcessOf({LostIn("draft", {9, 288}), LostIn("send", {1, 8})})})),
              ElementsAre(Item(Priority::kNotice, HasSubstr("at send ("))));
}

TEST(FindingLogger, SuggestsTheKernelHeapWhenSlabGrows) {
  Snapshot snapshot = SnapshotOf({});
  snapshot.machine.growth = {.trend = Trend::kGrowing,
                             .bytes_per_second = 5000,
                             .parts = {{GrowthPlace::kKernelSlab, 5000, 0, "dentry"}}};
  EXPECT_THAT(FindingLogger().In(snapshot),
              ElementsAre(Item(Priority::kNotice, HasSubstr("mlbpf run --heap kernel"))));
}

TEST(FindingLogger, TellsOfTheNextProgramWithTheSamePid) {
  FindingLogger news;
  Process process = ProcessOf({LostIn("draft", {2, 64})});
  EXPECT_EQ(news.In(SnapshotOf({process})).size(), 1);
  Process next = process;
  ++next.key.generation;
  EXPECT_EQ(news.In(SnapshotOf({process, next})).size(), 1);
}

TEST(FindingLogger, AccusesOnlyWhatIsLostAndMarksDoubt) {
  Site excused = LostIn("excused", {1, 8});
  excused.suppressed_by = "leak:excused";
  Site sampled = LostIn("sampled", {1, 8});
  sampled.estimated = sampled.uncertain = true;
  const Process process =
      ProcessOf({excused, sampled, JudgedSite(StackOf({{"cache"}}), {5, 500}, Verdict::kReachable),
                 JudgedSite(StackOf({{"interior"}}), {5, 500}, Verdict::kPossiblyLost)});
  EXPECT_THAT(FindingLogger().In(SnapshotOf({process})),
              ElementsAre(Item(
                  Priority::kNotice,
                  HasSubstr("about 8 bytes in 1 block at sampled (billing.cc:17) (uncertain)"))));
}

TEST(FindingLogger, AnErrorToldAtOnceIsNotToldAgainByItsSnapshot) {
  FindingLogger news;
  Process process = ProcessOf({});
  process.errors.push_back({.kind = MemoryErrorKind::kDoubleFree,
                            .heap = kMallocHeap,
                            .stack = StackOf({{"cancel", 31}})});
  EXPECT_THAT(news.Of(process, process.errors[0]).value(),
              Item(Priority::kError, HasSubstr("DOUBLE FREE  0x0, in cancel (billing.cc:31)\n")));
  process.errors[0].count = 5;
  EXPECT_THAT(news.In(SnapshotOf({process})), IsEmpty());
}

TEST(FindingLogger, TellsEachStretchOfGrowthOnce) {
  FindingLogger news;
  const Process steady = ProcessOf({});
  Process growing = steady;
  growing.growth = {.trend = Trend::kGrowing, .bytes_per_second = 2048, .observed_seconds = 60};
  const auto logged = ElementsAre(Item(Priority::kNotice, HasSubstr("growing +2.0 KiB/s")));
  EXPECT_THAT(news.In(SnapshotOf({growing})), logged);
  EXPECT_THAT(news.In(SnapshotOf({growing})), IsEmpty());
  EXPECT_THAT(news.In(SnapshotOf({steady})), IsEmpty());
  EXPECT_THAT(news.In(SnapshotOf({growing})), logged);
}

Snapshot AtAge(int64_t seconds, Process process) {
  process.start_ns = 1;
  Snapshot snapshot = SnapshotOf({std::move(process)});
  snapshot.monotonic_ns = seconds * 1'000'000'000;
  return snapshot;
}

TEST(FindingLogger, WarnsOnceOfALargeLossOfAProcessThatLasts) {
  FindingLogger news;
  Process process = ProcessOf({LostIn("draft", {2, 2 << 20}), LostIn("send", {1, 8})});
  const auto notice = Item(Priority::kNotice, HasSubstr("LEAK"));
  EXPECT_THAT(news.In(AtAge(10, process)), ElementsAre(notice, notice));
  EXPECT_THAT(news.In(AtAge(100, process)),
              ElementsAre(Item(Priority::kWarning, HasSubstr("at draft"))));
  process.sites[0] = LostIn("draft", {200, 200 << 20});
  process.growth = {.trend = Trend::kGrowing,
                    .bytes_per_second = 50'000,
                    .observed_seconds = 4000,
                    .seconds_left = 1e5};
  EXPECT_THAT(news.In(AtAge(4000, process)),
              ElementsAre(Item(Priority::kNotice, HasSubstr("growing"))));
}

TEST(FindingLogger, WarnsOfAnyLossOfAProcessThatTheUserNamed) {
  Process process = ProcessOf({LostIn("draft", {1, 8})});
  process.chosen_by = ChosenBy::kUser;
  EXPECT_THAT(FindingLogger().In(AtAge(1, process)),
              ElementsAre(Item(Priority::kWarning, HasSubstr("LEAK"))));
}

TEST(FindingLogger, WarnsOfGrowthOnlyWhenItMatters) {
  const auto priority = [](double bytes_per_second, double observed, double left) {
    Process process = ProcessOf({});
    process.growth = {.trend = Trend::kGrowing,
                      .bytes_per_second = bytes_per_second,
                      .observed_seconds = observed,
                      .seconds_left = left};
    return FindingLogger().In(AtAge(1e6, process)).at(0).priority;
  };
  EXPECT_EQ(priority(1e6, 200, 2e4), Priority::kNotice) << "a warm-up";
  EXPECT_EQ(priority(100, 4000, 1e6), Priority::kNotice) << "a few hundred KiB";
  EXPECT_EQ(priority(200, 1e5, 1e8), Priority::kNotice) << "it would take years";
  EXPECT_EQ(priority(1e4, 4000, 2e6), Priority::kWarning);
  EXPECT_EQ(priority(1e6, 400, 1000), Priority::kWarning) << "there is no time to wait";
}

TEST(FindingLogger, AKillTellsTheStoryOfItsGrowth) {
  Process process = ProcessOf({SiteOf(StackOf({{"remember", 12}}), {})});
  process.ended = process.out_of_memory = true;
  process.inventory = {
      .beside_probes = true,
      .scanned = true,
      .holders = {{.root = "g_cache",
                   .grown_bytes = 45 << 20,
                   .sites = {{.evidence = Evidence::kLikely}}}},
      .by_budget = true,
      .breakdown = Breakdown{
          .seconds = 130, .grown_bytes = 48 << 20, .held_bytes = 45 << 20, .free_bytes = 2 << 20}};
  EXPECT_THAT(
      FindingLogger().In(SnapshotOf({process})),
      ElementsAre(
          Item(Priority::kCritical,
               HasSubstr("  GREW  +48 MiB in 2m10s: 0 bytes lost, 45 MiB held, 2.0 MiB free, 1.0 "
                         "MiB unexplained\n"
                         "    held  +45 MiB by g_cache, likely from remember (billing.cc:12)\n"))));
}

TEST(FindingLogger, AKillNamesTheLargestAndTheFastestSites) {
  Site fast = SiteOf(StackOf({{"fill_queue", 7}}), {1, 100});
  fast.growing = true;
  fast.growth_per_second = 4096;
  Process process = ProcessOf({fast, SiteOf(StackOf({{"load_index", 9}}), {3, 3 << 20})});
  process.ended = process.out_of_memory = true;
  FindingLogger news;
  EXPECT_THAT(news.In(SnapshotOf({process})),
              ElementsAre(Item(
                  Priority::kCritical,
                  AllOf(HasSubstr("OUT OF MEMORY"),
                        HasSubstr("its largest site is load_index (billing.cc:9)\n"),
                        HasSubstr("fastest  +4.0 KiB/s, 100 bytes in 1 block at fill_queue")))));
  EXPECT_THAT(news.In(SnapshotOf({process})), IsEmpty());
}

TEST(FindingLogger, ANameCannotBreakALine) {
  const std::string name = "x\n<0>forged";
  Process process = ProcessOf({LostIn(name, {1, 8})});
  process.command = process.coverage_reason = process.sites[0].heap = name;
  process.sites[0].growing = process.out_of_memory = true;
  process.sites[0].growth_per_second = process.dropped_events = 1;
  process.growth = {.trend = Trend::kGrowing,
                    .parts = {{.place = GrowthPlace::kResource, .name = name}}};
  process.errors.push_back({.heap = name, .detail = name, .stack = process.sites[0].stack});
  Snapshot snapshot = SnapshotOf({process});
  std::vector<LogEntry> items = FindingLogger().In(snapshot);
  EXPECT_EQ(items.size(), 5);
  Snapshot later = snapshot;
  later.name = name;
  later.processes[0].os.anon_bytes += 4096;
  items.push_back(ShortDiff(&snapshot, later));
  for (const LogEntry& item : items) {
    EXPECT_THAT(item.text, AllOf(HasSubstr("x\\x0a<0>"), Not(HasSubstr("\n<0>"))));
  }
}

TEST(ShortDiff, NamesTheFewThatGainedMostAndAdmitsWhatWasNotSeen) {
  std::vector<Process> before, after;
  for (int pid = 1; pid <= 6; ++pid) {
    before.push_back(ProcessOf({SiteOf(StackOf({{"cache", 3}}), {1, 10})}));
    after.push_back(ProcessOf({SiteOf(StackOf({{"cache", 3}}), {2, 10 + pid * 100})}));
    before.back().key.pid = after.back().key.pid = pid;
  }
  after[0].coverage = Coverage::kCounters;
  after[1].dropped_events = 2;
  const Snapshot first = SnapshotOf(before);
  Snapshot second = SnapshotOf(after);
  second.number = 8;
  EXPECT_EQ(ShortDiff(&first, second).text,
            "snapshot 8: 6 processes, 1 not traced, 0 growing, 2 events dropped\n"
            "  billing (pid 6): +600 bytes in +1 block at cache (billing.cc:3)\n"
            "  billing (pid 5): +500 bytes in +1 block at cache (billing.cc:3)\n"
            "  billing (pid 4): +400 bytes in +1 block at cache (billing.cc:3)\n");
}

}  // namespace
}  // namespace mlbpf::test
