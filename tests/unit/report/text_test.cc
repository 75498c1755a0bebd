#include "report/text.h"

#include <nlohmann/json.hpp>

#include "base/printable.h"
#include "gmock/gmock.h"
#include "report/block_text.h"
#include "report/diff_text.h"
#include "report/export.h"
#include "report/history_text.h"
#include "report/json.h"
#include "tests/support/snapshots.h"

namespace mlbpf::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

std::string TextOf(const Process& process, const ReportOptions& options = {}) {
  return RenderText(SnapshotOf({process}), options);
}

TEST(Text, LeadsWithTheVerdictAndEndsWithTheNextCommand) {
  Process process = ProcessOf(
      {JudgedSite(StackOf({{"remember"}}), {9, 3 << 20}, Verdict::kReachable),
       JudgedSite(StackOf({{"add_line", 9}}), {3, 300}, Verdict::kIndirectlyLost),
       JudgedSite(
           StackOf({{"operator new(unsigned long)"}, {"draft()", 15}, {"main", 40}, {"_start"}}),
           {1000, 1152000}, Verdict::kDefinitelyLost)});
  process.sites[2].owned_losses = {{SiteId{1}, {3, 300}}};
  process.errors = {{MemoryErrorKind::kDoubleFree, kMallocHeap, 0x55d0, 1, false, 72, "",
                     StackOf({{"cancel_job", 31}}), StackOf({{"open_job", 9}}),
                     StackOf({{"finish_job", 22}})}};
  EXPECT_EQ(TextOf(process, {.source = "my billing.mlbpf"}),
            R"(billing (pid 4242), exact: 2 problems
  Stale pointers in the allocator's memory can make a lost block look reachable.

LEAK  1.1 MiB in 1,000 blocks, nothing points to them
  draft()   billing.cc:15
  main      billing.cc:40
  indirectly lost: 300 bytes in 3 blocks from add_line (billing.cc:9)

DOUBLE FREE  72 bytes at 0x55d0
  freed again   cancel_job   billing.cc:31
  first freed   finish_job   billing.cc:22
  allocated     open_job   billing.cc:9

Also live and reachable: 3.0 MiB at 1 site. See them with: mlbpf report 'my billing.mlbpf' --all
)");
}

TEST(Text, OnlyAWholeScanReadsAsClean) {
  Process process = ProcessOf({JudgedSite(StackOf({{"f"}}), {1, 8}, Verdict::kReachable)});
  EXPECT_THAT(TextOf(process), StartsWith("billing (pid 4242), exact: no leaks and no errors\n"));
  process.coverage = Coverage::kSinceAttach;
  EXPECT_THAT(TextOf(process), HasSubstr("since-attach: no leaks and no errors among the blocks"));
  process.dropped_events = 1200;
  EXPECT_THAT(TextOf(process), AllOf(HasSubstr("incomplete"), HasSubstr("1,200 events dropped"),
                                     Not(HasSubstr("no leaks"))));
  EXPECT_THAT(TextOf(FullSnapshot().processes[1]),
              AllOf(HasSubstr("counters: not traced"), HasSubstr("no allocator found")));
}

TEST(Text, WithoutAScanBlocksAreOnlyUnfreed) {
  Process process = ProcessOf({SiteOf(StackOf({{"f"}}), {1, 8})});
  process.scan_note = "a page could not be read";
  EXPECT_THAT(TextOf(process), AllOf(HasSubstr("UNFREED  8 bytes in 1 block\n"),
                                     HasSubstr("Not scanned: a page"), Not(HasSubstr("LEAK"))));
}

TEST(Text, RanksEachHeapApartAndCountsWhatTopCuts) {
  const Process process = ProcessOf({SiteOf(StackOf({{"many"}}), {30, 90}, "db"),
                                     SiteOf(StackOf({{"heavy"}}), {4, 400}, "db"),
                                     SiteOf(StackOf({{"small"}}), {1, 8})});
  EXPECT_THAT(TextOf(process), ContainsRegex("  small.*Heap db.*  heavy.*  many"));
  EXPECT_THAT(TextOf(process, {.sort = SortOrder::kCount}), ContainsRegex("  many.*  heavy"));
  EXPECT_THAT(
      TextOf(process, {.top = 1}),
      AllOf(Not(HasSubstr("many")), HasSubstr("30 blocks of total weight 90 at 1 more site")));
  const auto json = nlohmann::json::parse(RenderJson(SnapshotOf({process}), {.top = 1}));
  EXPECT_EQ(json["processes"][0]["sites"].size(), 3);
}

TEST(Text, ShowsTargetsChainsSuppressionsAndCutStacks) {
  const std::string text = RenderText(FullSnapshot(), {.all = true});
  for (const char* part :
       {"fd 7 -> /var/log/billing.log", "held by global g_cache+8", "by its pointer at +16",
        "Suppressed: 24 bytes in 1 block by leak:libz.so", "deflate.c:15 (inlined)",
        "libz.so.1+0x2f0", "(stack cut here)", "2 times (uncertain"}) {
    EXPECT_THAT(text, HasSubstr(part));
  }
}

TEST(Json, SitesReferToEachOtherByTheirPlaceInTheList) {
  const auto sites = nlohmann::json::parse(RenderJson(FullSnapshot()))["processes"][0]["sites"];
  ASSERT_EQ(sites[2]["stack"][0]["function"], "draft_invoice");
  EXPECT_EQ(sites[sites[2]["owned_losses"][0]["site"].get<int>()]["stack"][0]["function"],
            "add_line");
  EXPECT_EQ(sites[3]["stack"][3], nlohmann::json::parse(R"({"function": null, "file": null,
      "line": null, "inlined": false, "module": null, "build_id": null, "offset": "0x7f0000001000"})"));
  EXPECT_FALSE(sites[4].contains("verdicts"));
}

TEST(Json, GivesOverheadOnlyUnderABudget) {
  const auto processes = nlohmann::json::parse(RenderJson(FullSnapshot()))["processes"];
  EXPECT_EQ(processes[0]["overhead"], nlohmann::json::parse(R"({"traps": 40000,
      "cost_seconds": 0.08, "watched_seconds": 8.0, "share": 0.01, "windows": 6})"));
  EXPECT_FALSE(processes[1].contains("overhead"));
}

TEST(Printable, EscapesOnlyWhatCouldSteerATerminal) {
  EXPECT_EQ(Printable("größe 大小 \\ 😀"), "größe 大小 \\ 😀");
  EXPECT_EQ(Printable("a\x1b[2J\n\x7f"), "a\\x1b[2J\\x0a\\x7f");
  EXPECT_EQ(Printable("\xc2\x9b \xe2\x80\xae"), "\\xc2\\x9b \\xe2\\x80\\xae");
  EXPECT_EQ(Printable("\xff \xc0\xaf \xed\xa0\x80 \xe5\xa4"),
            "\\xff \\xc0\\xaf \\xed\\xa0\\x80 \\xe5\\xa4");
  EXPECT_EQ(ShellWord("it's $(x)"), "'it'\\''s $(x)'");
}

TEST(Printable, NoOutputPassesOnATargetsControlCharacters) {
  const std::string name = "\x1b]0;x\a\r\xff\xc2\x9b";
  const auto frame = std::make_shared<Frame>(
      Frame{std::make_shared<Module>(Module{name, name}), 1, {{name, name, 1}, {name}}});
  const auto stack = std::make_shared<Stack>(Stack{{frame}});
  Snapshot snapshot = FullSnapshot();
  Process& process = snapshot.processes[0];
  for (std::string* text :
       {&snapshot.name, &process.command, &process.exe, &process.coverage_reason,
        &process.scan_note, &process.descriptor_targets[7], &process.suppressions[0].rule,
        &process.errors[1].heap, &process.errors[1].detail, &process.sites[2].why->root,
        &process.growth.parts[1].name, &process.layouts[0].heap}) {
    *text = name;
  }
  for (Site& site : process.sites) site.stack = stack;
  process.sites.push_back(SiteOf(stack, {1, 1}, name));
  const ReportOptions options{.all = true, .show_allocs = true, .layout = true, .source = name};
  MassifWriter massif({});
  massif.Add(snapshot);
  const std::vector<SnapshotSummary> summaries = {Summarize(snapshot)};
  for (const std::string& output :
       {RenderText(snapshot, options), RenderJson(snapshot, options), RenderAddress(snapshot, 7),
        RenderDiff(DiffSnapshots({}, snapshot)), RenderHistory(summaries),
        RenderWhatGrows(snapshot), RenderFolded(snapshot, {}), massif.Render()}) {
    EXPECT_THAT(output, HasSubstr("1b]0"));
    EXPECT_EQ(output.find_first_of("\x1b\a\r\xff\x9b"), std::string::npos) << output;
  }
  EXPECT_TRUE(nlohmann::json::accept(RenderJson(snapshot, options)));
}

}  // namespace
}  // namespace mlbpf::test
