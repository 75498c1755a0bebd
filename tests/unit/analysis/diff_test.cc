#include "analysis/diff.h"

#include "analysis/block_filter.h"
#include "gmock/gmock.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

// "function:line bytes" for each site.
std::vector<std::string> Changes(const std::vector<Site>& before, const std::vector<Site>& after) {
  const Diff diff = DiffSnapshots(SnapshotOf({ProcessOf(before)}), SnapshotOf({ProcessOf(after)}));
  std::vector<std::string> changes;
  for (const Site& site : diff.change.processes.at(0).sites) {
    const Location& top = site.stack->frames[0]->locations[0];
    changes.push_back(top.function + ":" + std::to_string(top.line) + " " +
                      std::to_string(site.live.bytes));
  }
  return changes;
}

Site At(const NamedCall& call, int64_t bytes, const std::string& build = "old") {
  return SiteOf(StackOf({call, {"main"}}, build), {1, bytes});
}

TEST(Diff, TwoCallsInOneFunctionOfOneBuildStayApart) {
  EXPECT_THAT(Changes({At({"f", 1}, 10), At({"g"}, 5)}, {At({"g"}, 8), At({"f", 2}, 30)}),
              UnorderedElementsAre("f:1 -10", "f:2 30", "g:1 3"));
}

TEST(Diff, OfSamplesCountsOnlyProvenLosses) {
  const auto sample = [](int64_t healthy, int64_t lost) {
    Process process = ProcessOf({At({"healthy"}, healthy), At({"leak"}, lost)});
    process.coverage = Coverage::kSampled;
    process.sites[1].verdicts.emplace()[Verdict::kDefinitelyLost] = {1, lost};
    return SnapshotOf({process});
  };
  const Process change = DiffSnapshots(sample(100, 10), sample(9000, 30)).change.processes.at(0);
  ASSERT_EQ(change.sites.size(), 1);
  EXPECT_EQ(change.sites[0].live.bytes, 20);
  EXPECT_EQ(change.totals.live.bytes, 20);
}

TEST(Diff, AcrossBuildsCallsArePairedByNameAndOrder) {
  EXPECT_THAT(Changes({At({"f", 1}, 10), At({"f", 2}, 200), At({"g"}, 1)},
                      {At({"f", 12}, 203, "new"), At({"f", 11}, 11, "new"), At({"h"}, 7, "new")}),
              UnorderedElementsAre("f:11 1", "f:12 3", "g:1 -1", "h:1 7"));
}

TEST(Diff, AFunctionThatGainedACallIsSummed) {
  EXPECT_THAT(Changes({At({"f", 1}, 10)}, {At({"f", 5}, 4, "new"), At({"f", 6}, 10, "new")}),
              ElementsAre("f:5 4"));
}

TEST(Diff, InliningInTheNewBuildChangesNothing) {
  Frame frame = *StackOf({{"f"}}, "new")->frames[0];
  frame.locations.push_back({"main"});
  const auto stack = std::make_shared<Stack>(Stack{{std::make_shared<Frame>(frame)}});
  EXPECT_THAT(Changes({At({"f"}, 10)}, {SiteOf(stack, {1, 12})}), ElementsAre("f:1 2"));
}

TEST(Diff, HeapsStayApart) {
  EXPECT_THAT(Changes({At({"f"}, 10)}, {SiteOf(At({"f"}, 0).stack, {1, 4}, "db")}),
              UnorderedElementsAre("f:1 -10", "f:1 4"));
}

TEST(Diff, PairsProcessesByPidAndThenByProgram) {
  const auto process = [](int pid, const std::string& program, int64_t bytes) {
    return Process{
        .key = {pid}, .command = program, .exe = program, .totals = {.live = {1, bytes}}};
  };
  const Diff diff = DiffSnapshots(
      SnapshotOf({process(1, "worker", 100), process(2, "worker", 200), process(3, "cron", 9)}),
      SnapshotOf({process(2, "worker", 201), process(8, "worker", 110), process(3, "other", 5)}));
  std::vector<int64_t> bytes;
  for (const Process& change : diff.change.processes) bytes.push_back(change.totals.live.bytes);
  EXPECT_THAT(bytes, ElementsAre(1, 10, 5, -9));
  EXPECT_THAT(diff.presence,
              ElementsAre(Presence::kBoth, Presence::kBoth, Presence::kNew, Presence::kGone));
}

TEST(Diff, OfASnapshotWithItselfIsZeroButKeepsItsDoubts) {
  const Snapshot change = DiffSnapshots(FullSnapshot(), FullSnapshot()).change;
  const Process& process = change.processes.at(0);
  EXPECT_EQ(process.os, ProcessStats{});
  EXPECT_EQ(change.machine.stats, MachineStats{});
  EXPECT_EQ(change.cgroups.at(0).stats, CgroupStats{});
  EXPECT_EQ(process.sites.at(0).verdicts, Verdicts{});
  EXPECT_TRUE(process.errors.empty());
  EXPECT_THAT(process.coverage_reason, HasSubstr("3 events dropped"));
}

TEST(Diff, CountsAsNewLossesOnlyWhatAnUnscannedSiteCannotHaveLostBefore) {
  const Snapshot unscanned = SnapshotOf({ProcessOf({At({"f"}, 10)})});
  const auto scanned = [](Amount lost) {
    return SnapshotOf(
        {ProcessOf({JudgedSite(At({"f"}, 0).stack, lost, Verdict::kDefinitelyLost)})});
  };
  const auto change = [](const Snapshot& before, const Snapshot& after) {
    return DiffSnapshots(before, after).change.processes[0].sites[0];
  };
  EXPECT_EQ(LostAt(change(unscanned, scanned({1, 10}))), Amount());
  EXPECT_EQ(LostAt(change(unscanned, scanned({3, 30}))), (Amount{2, 20}));
  EXPECT_FALSE(change(scanned({1, 10}), unscanned).verdicts);
}

TEST(BlockFilter, RecountsSitesVerdictsAndTotals) {
  const Snapshot snapshot =
      FilterBlocks(FullSnapshot(), {.older = absl::Seconds(5), .min_size = 32, .max_size = 500});
  const Process& process = snapshot.processes[0];
  EXPECT_EQ(process.totals.live, (Amount{2, 532}));
  EXPECT_EQ(LostAt(process.sites[0]), (Amount{1, 32}));
  EXPECT_EQ(process.sites[4].live, (Amount{1, 1})) << "a descriptor has no size to filter by";
}

}  // namespace
}  // namespace mlbpf::test
