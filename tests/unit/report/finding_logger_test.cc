#include "report/finding_logger.h"

#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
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
              ElementsAre(Item(Priority::kWarning,
                               StartsWith("billing (pid 4242): LEAK  64 bytes in 2 blocks at draft "
                                          "(billing.cc:17)\n"))));
  EXPECT_THAT(news.In(SnapshotOf({ProcessOf({})})), IsEmpty());
  EXPECT_THAT(news.In(SnapshotOf({ProcessOf({LostIn("draft", {9, 288}), LostIn("send", {1, 8})})})),
              ElementsAre(Item(Priority::kWarning, HasSubstr("at send ("))));
}

TEST(FindingLogger, SuggestsTheKernelHeapWhenSlabGrows) {
  Snapshot snapshot = SnapshotOf({});
  snapshot.machine.growth = {.trend = Trend::kGrowing,
                             .bytes_per_second = 5000,
                             .parts = {{GrowthPlace::kKernelSlab, 5000, 0, "dentry"}}};
  EXPECT_THAT(FindingLogger().In(snapshot),
              ElementsAre(Item(Priority::kWarning, HasSubstr("mlbpf run --heap kernel"))));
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
                  Priority::kWarning,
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
  const auto logged = ElementsAre(Item(Priority::kWarning, HasSubstr("GROWING  +2.0 KiB/s")));
  EXPECT_THAT(news.In(SnapshotOf({growing})), logged);
  EXPECT_THAT(news.In(SnapshotOf({growing})), IsEmpty());
  EXPECT_THAT(news.In(SnapshotOf({steady})), IsEmpty());
  EXPECT_THAT(news.In(SnapshotOf({growing})), logged);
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
