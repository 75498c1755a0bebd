#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "report/diff_text.h"
#include "report/json.h"
#include "report/text.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

void AddCopies(Snapshot& snapshot, Process process, const std::string& command, int count) {
  process.command = command;
  for (int i = 0; i < count; ++i) {
    process.key.pid = static_cast<int32_t>(snapshot.processes.size()) + 1;
    snapshot.processes.push_back(process);
  }
}

Process WithOneSite(Verdict verdict, Amount live = {1, 8}) {
  return ProcessOf({JudgedSite(StackOf({{"work"}, {"main"}}), live, verdict)});
}

Snapshot WatchedByCounters(int count) {
  Snapshot snapshot = SnapshotOf({});
  AddCopies(snapshot,
            {.coverage = Coverage::kCounters, .coverage_reason = "idle", .os = {.rss_bytes = 4096}},
            "worker", count);
  return snapshot;
}

TEST(ManyProcesses, QuietOnesShareALineButNeverAVerdict) {
  Snapshot snapshot = WatchedByCounters(2000);
  AddCopies(snapshot, WithOneSite(Verdict::kReachable), "cat", 30);
  Process shell = ProcessOf({SiteOf(StackOf({{"parse"}}), {2, 64})});
  shell.scan_note = "it went on to run another program";
  AddCopies(snapshot, shell, "sh", 1);
  AddCopies(snapshot, WithOneSite(Verdict::kDefinitelyLost), "expr", 1);
  snapshot.processes.back().key = {2031, 1};
  EXPECT_EQ(RenderText(snapshot),
            R"(2,032 processes, 1 with problems found, 2,000 not traced, 1 not scanned

expr (pid 2031), exact: 1 problem

LEAK  8 bytes in 1 block, nothing points to it
  work   billing.cc:1
  main   billing.cc:1

Not traced, so leaks are unknown, in 2,000 processes with 7.8 MiB resident: worker (2,000)
  Why: idle (2,000)
Not scanned, so leaks are unknown, in 1 process with 64 bytes unfreed: sh
  Why: it went on to run another program
No leaks and no errors in 30 processes: cat (30)
See each process with: --all
)");
  EXPECT_THAT(RenderText(snapshot, {.all = true}),
              AllOf(HasSubstr("worker (pid 2000)"), HasSubstr("cat (pid 2030)")));
}

TEST(ManyProcesses, DoubtsAndTheLargestUnscannedHeapsKeepTheirParagraph) {
  Snapshot snapshot = SnapshotOf({});
  for (int i = 1; i <= 12; ++i) {
    AddCopies(snapshot, ProcessOf({SiteOf(StackOf({{"f"}}), {1, i})}), absl::StrCat("job", i), 1);
  }
  AddCopies(snapshot, WithOneSite(Verdict::kPossiblyLost), "possibly", 1);
  AddCopies(snapshot, WithOneSite(Verdict::kReachable), "dropping", 1);
  snapshot.processes.back().dropped_events = 1;
  EXPECT_THAT(RenderText(snapshot),
              AllOf(HasSubstr("job3 (pid"), HasSubstr("3 bytes unfreed: job1, job2\n"),
                    HasSubstr("possibly (pid"), HasSubstr("dropping (pid 14), exact: incomplete"),
                    Not(ContainsRegex("[Nn]o leaks"))));
}

TEST(ManyProcesses, AnIntervalIsShortAndCountsWhatItLeavesOut) {
  Snapshot before = WatchedByCounters(2000);
  Snapshot after = before;
  for (int i = 0; i < 500; ++i) after.processes[i].os.rss_bytes += 4096;
  EXPECT_THAT(RenderInterval(DiffSnapshots(before, after)),
              testing::EndsWith("1\nOther changes in 500 processes (500 not traced): resident "
                                "+2.0 MiB. See them with: --all\n"
                                "No change in 1,500 processes (1,500 not traced).\n"));

  AddCopies(before, WithOneSite(Verdict::kDefinitelyLost), "leaky", 40);
  AddCopies(after, WithOneSite(Verdict::kDefinitelyLost, {3, 24}), "leaky", 40);
  after.processes[7].out_of_memory = true;
  const Diff diff = DiffSnapshots(before, after);
  const std::string text = RenderInterval(diff);
  EXPECT_EQ(std::ranges::count(text, '\n'), 12) << text;
  EXPECT_THAT(text, AllOf(HasSubstr("1\nworker (pid 8), counters: killed by the kernel"),
                          HasSubstr("  LEAKED  +16 bytes in +2 blocks, all lost, from work ("),
                          HasSubstr("(36 with problems, 499 not traced)")));
  EXPECT_THAT(RenderDiff(diff), AllOf(HasSubstr("leaky (pid 2040)"), Not(HasSubstr("(pid 9)"))));
  EXPECT_THAT(RenderInterval(diff, {.all = true}), HasSubstr("worker (pid 9)"));
}

TEST(OutOfMemory, IsTroubleAndNamesReachableSites) {
  std::vector<Site> sites;
  for (int i = 1; i <= 20; ++i) {
    sites.push_back(JudgedSite(StackOf({{absl::StrCat("cache", i)}, {absl::StrCat("caller", i)}}),
                               {1, i << 20}, Verdict::kReachable));
    sites.back().growing = true;
    sites.back().growth_per_second = i == 1 ? 4096 : i;
  }
  Snapshot before = WatchedByCounters(1);
  before.processes.push_back(ProcessOf(sites));
  Snapshot after = before;
  after.processes[1].out_of_memory = true;
  EXPECT_THAT(RenderText(after),
              AllOf(HasSubstr("1 with problems found"), HasSubstr("exact: killed for lack of"),
                    HasSubstr("OUT OF MEMORY  the kernel killed it for lack of memory"),
                    HasSubstr("largest sites:\n    20 MiB in 1 block"),
                    HasSubstr("fastest-growing sites:\n    1.0 MiB in 1 block, growing +4.0 KiB/s"),
                    HasSubstr("  caller1 "), Not(HasSubstr("caller2 "))));
  const auto killed = [](const Snapshot& snapshot) {
    return nlohmann::json::parse(RenderJson(snapshot))["processes"][1]["out_of_memory"];
  };
  EXPECT_EQ(killed(DiffSnapshots(before, after).change), true);
  EXPECT_EQ(killed(DiffSnapshots(after, after).change), false);
}

TEST(Sampled, ReadsAsAnEstimate) {
  Process process = WithOneSite(Verdict::kReachable);
  process.coverage = Coverage::kSampled;
  EXPECT_THAT(RenderText(SnapshotOf({process})),
              AllOf(HasSubstr("amounts are estimates"), HasSubstr("reachable: about 8 bytes"),
                    Not(HasSubstr("no leaks"))));
  process.sites[0].estimated = process.sites[0].growing = true;
  process.sites[0].growth_per_second = 100;
  EXPECT_THAT(RenderText(SnapshotOf({process})),
              HasSubstr("about 8 bytes in 1 block, growing about +100 bytes/s"));
}

TEST(Sampled, ADiffHoldsOnlyWhatWasProvedLost) {
  const auto diff = [](Verdict verdict) {
    Process process = WithOneSite(verdict);
    process.coverage = Coverage::kSampled;
    process.sites[0].estimated = true;
    return RenderDiff(DiffSnapshots({}, SnapshotOf({process})));
  };
  EXPECT_THAT(diff(Verdict::kDefinitelyLost), HasSubstr("live about +8 bytes"));
  EXPECT_THAT(diff(Verdict::kReachable), Not(HasSubstr("+8 bytes")));
}

}  // namespace
}  // namespace mlbpf::test
