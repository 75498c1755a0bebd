#include "analysis/outcome.h"

#include "analysis/process_summary.h"
#include "gmock/gmock.h"
#include "tests/support/snapshots.h"

namespace mlbpf {
namespace {

Process Scanned(Verdict verdict = Verdict::kReachable) {
  Process process =
      test::ProcessOf({test::JudgedSite(test::StackOf({{"draft"}}), {2, 64}, verdict)});
  process.scanned = true;
  process.chosen_by = ChosenBy::kUser;
  return process;
}

int StatusOf(const Process& process, const ExitPolicy& policy = {}) {
  return ExitStatusOf(test::SnapshotOf({process}), policy);
}

TEST(Outcome, OnlyAProvenLossThatNoRuleSuppressesIsAFinding) {
  EXPECT_EQ(OutcomeOf(Scanned()).check, Completeness::kComplete);
  EXPECT_EQ(StatusOf(Scanned(Verdict::kPossiblyLost)), 0);
  Process process = Scanned(Verdict::kIndirectlyLost);
  EXPECT_THAT(OutcomeOf(process).findings, testing::ElementsAre("leak"));
  EXPECT_EQ(StatusOf(process), 23);

  process.sites[0].uncertain = true;
  EXPECT_EQ(OutcomeOf(process).uncertain_lost.bytes, 64);
  EXPECT_EQ(StatusOf(process), 0);
  EXPECT_EQ(StatusOf(process, {{FailOn::kUnchecked}}), 23);

  process.sites[0].suppressed_by = "leak:draft";
  EXPECT_FALSE(OutcomeOf(process).needs_attention());
}

TEST(Outcome, ALostBlockOfNoBytesAnErrorAndAKillAreFindings) {
  Process empty = Scanned();
  empty.sites = {test::JudgedSite(test::StackOf({{"draft"}}), {1, 0}, Verdict::kDefinitelyLost)};
  Process overflowed = Scanned();
  overflowed.errors = {{.kind = MemoryErrorKind::kOverflow, .stack = test::StackOf({})}};
  Process killed = Scanned();
  killed.out_of_memory = true;
  for (const Process& process : {empty, overflowed, killed}) EXPECT_EQ(StatusOf(process), 23);
  overflowed.errors[0].uncertain = true;
  EXPECT_EQ(StatusOf(overflowed), 0);
}

TEST(Outcome, AFailedCheckGives125IfSomeoneAskedForIt) {
  Process untraced = Scanned();
  untraced.trace_failed = true;
  Process unscanned = Scanned();
  unscanned.scan_failed = true;
  Process dropping = Scanned();
  dropping.dropped_events = 1;
  for (const auto& [who, statuses] : {std::pair(ChosenBy::kUser, std::array{125, 125, 125}),
                                      {ChosenBy::kParent, {0, 125, 125}},
                                      {ChosenBy::kNobody, {0, 0, 125}}}) {
    untraced.chosen_by = unscanned.chosen_by = dropping.chosen_by = who;
    EXPECT_EQ((std::array{StatusOf(untraced), StatusOf(unscanned), StatusOf(dropping)}), statuses);
  }
}

TEST(Outcome, FindingsComeBeforeAFailureButNeverHideIt) {
  Process process = Scanned(Verdict::kDefinitelyLost);
  process.dropped_events = 1;
  EXPECT_EQ(StatusOf(process), 23);
  EXPECT_EQ(StatusOf(process, {.findings_status = 0}), 125);
}

TEST(Outcome, MemoryOutsideTheBlocksMakesTheCheckPartial) {
  Process process = Scanned();
  process.os.anon_bytes = 200 << 20;
  process.untraced = {.mapping_bytes = 190 << 20};
  EXPECT_EQ(OutcomeOf(process).check, Completeness::kPartial);
  EXPECT_THAT(OutcomeOf(process).reason, testing::HasSubstr("190 MiB was not judged"));
  EXPECT_EQ(StatusOf(process), 0);
}

TEST(ProcessSummary, LeavesOutWhatIsNotKnownAndCountsOnlyProvenLosses) {
  const ProcessSummary unknown = Summarize(Process{.ended = true, .coverage = Coverage::kCounters});
  EXPECT_FALSE(unknown.rss_bytes || unknown.live || unknown.lost_bytes ||
               unknown.growth_per_second);
  Process process = Scanned(Verdict::kDefinitelyLost);
  EXPECT_EQ(Summarize(process).lost_bytes, 64);
  EXPECT_EQ(Summarize(process).worst_site, process.sites.data());
  process.sites[0].uncertain = true;
  EXPECT_EQ(Summarize(process).lost_bytes, 0);
}

}  // namespace
}  // namespace mlbpf
