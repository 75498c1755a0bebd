// Snapshots that a capture keeps, and the commands that read them.
#include <sys/stat.h>

#include <filesystem>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "tests/support/histories.h"
#include "tests/support/servers.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::history_test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Allocations, frees, live blocks and live bytes.
using Changes = std::map<std::string, std::array<int64_t, 4>>;

// Of each site that changed, by its innermost function. One function may have only one.
Changes ChangesIn(const Json& diff) {
  EXPECT_EQ(diff["processes"].size(), 1);
  Changes changes;
  for (const Json& site : diff["processes"][0]["sites"]) {
    const Changes::mapped_type counts = {site["allocs"], site["frees"], site["live_blocks"],
                                         site["live_bytes"]};
    if (counts == Changes::mapped_type{}) continue;
    EXPECT_TRUE(changes.emplace(Functions(site["stack"])[0], counts).second) << site;
  }
  return changes;
}

using History = HistoryTest;

TEST_F(History, ADiffOfAKnownWorkloadIsExact) {
  Child shop({Program("history/shop"), "."});
  shop.AwaitStep();
  Attachment attachment(shop, {"-o", history_});
  for (const char* letters : {"ttlp.", "tsslllpp.", "ss."}) {
    shop.Send(letters);
    shop.AwaitStep();
    attachment.CatchUp();
  }
  const Report report = attachment.Stop();
  EXPECT_THAT(report.out, ContainsRegex("after snapshot 2\n[^S]*SHRANK  -800 bytes in -8 blocks"));
  EXPECT_THAT(Numbers(), ElementsAre(1, 2, 3, 4));

  const Json diff = JsonOf({"diff", At("first"), At("2")});
  EXPECT_EQ(ChangesIn(diff), (Changes{{"take_orders", {10, 8, 2, 200}},
                                      {"lose_receipts", {15, 0, 15, 45000}},
                                      {"print_labels", {14, 14, 0, 0}}}));
  EXPECT_EQ(diff["processes"][0]["totals"]["live_bytes"], 45200);
  EXPECT_EQ(ChangesIn(JsonOf({"diff", At("3"), At("2")})),
            (Changes{{"take_orders", {0, -8, 8, 800}}}));
  EXPECT_EQ(JsonOf({"report", history_}), report.json);
}

TEST_F(History, ADiffMatchesSitesAcrossRestartsAndBuilds) {
  Record("tl", {"--label", "monday"});
  Record("ttslll");
  Record("ttt", {}, Program("history/shop_rebuilt"));
  const Json restart = JsonOf({"diff", At("monday"), At("2")});
  EXPECT_EQ(ChangesIn(restart),
            (Changes{{"take_orders", {10, 4, 6, 600}}, {"lose_receipts", {10, 0, 10, 30000}}}));
  EXPECT_EQ(
      SiteIn(restart["processes"][0], "lose_receipts")["verdicts"]["definitely_lost"]["bytes"],
      30000);
  EXPECT_EQ(ChangesIn(JsonOf({"diff", At("monday"), At("last")})),
            (Changes{{"take_orders", {20, 0, 20, 2000}},
                     {"lose_receipts", {-5, 0, -5, -15000}},
                     {"warm_cache", {1, 0, 1, 777}}}));

  const auto gate = [&](const char* from, const char* to, const char* size) {
    return RunMlbpf({"diff", At(from), At(to), "--max-growth", size});
  };
  EXPECT_EQ(gate("1", "2", "30600").status, 0);
  EXPECT_EQ(gate("2", "1", "0").status, 0);
  EXPECT_EQ(gate("1", "2", "plenty").status, 2);
  const Outcome failed = gate("1", "2", "30599");
  EXPECT_EQ(failed.status, 23);
  EXPECT_THAT(failed.err, HasSubstr("grew by 30,600 bytes"));
  EXPECT_THAT(failed.out, HasSubstr("LEAKED  +29 KiB in +10 blocks, all lost\n  lose_receipts"));
}

TEST_F(History, AGateCannotPassOnAnUntracedProcess) {
  const std::string stripped =
      Compile({"gcc", "-static", "-s"}, "history/shop.c", scratch_ / "stripped");
  for (const char* letters : {"t", "llll"})
    RunMlbpf({"run", "-o", history_, "--", stripped, letters});
  const Outcome gate = RunMlbpf({"diff", At("1"), At("2"), "--max-growth", "1"});
  EXPECT_EQ(gate.status, 125);
  EXPECT_THAT(gate.err, HasSubstr("no traced process"));
}

TEST_F(History, ReadsWithoutPrivilegeAndWithoutTheProgram) {
  const std::string program = scratch_ / "shop";
  fs::copy_file(Program("history/shop"), program);
  Record("t", {}, program);
  Record("ttsl", {"--label", "after", "--keep-freed"}, program);
  fs::remove(program);
  // The build may lie in a folder that others cannot enter.
  fs::copy_file(Mlbpf(), scratch_ / "mlbpf");
  ASSERT_EQ(chmod(scratch_.path().c_str(), 0755), 0);
  ASSERT_EQ(chmod(history_.c_str(), 0444), 0);
  const auto as_nobody = [&](const Command& arguments, int status) {
    const Outcome outcome = Execute(
        Command{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", scratch_ / "mlbpf"} +
        arguments);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome.out + outcome.err;
  };

  EXPECT_THAT(as_nobody({"report", history_}, 23),
              ContainsRegex("LEAK  15 KiB in 5 blocks.*\n  lose_receipts +shop.c:[0-9]+\n"));
  EXPECT_THAT(as_nobody({"report", At("first")}, 0), HasSubstr("no leaks and no errors"));
  EXPECT_THAT(as_nobody({"diff", At("1"), At("after")}, 0),
              HasSubstr("GREW  +600 bytes in +6 blocks\n  take_orders"));
  EXPECT_THAT(as_nobody({"history", history_}, 0), ContainsRegex("\n +2 .* \\+15 KiB .*@after"));
  EXPECT_THAT(as_nobody({"export", history_, "--format", "folded"}, 0),
              HasSubstr("main;work;lose_receipts 15000\n"));

  const Json process = JsonOf({"report", history_, "--show-allocs"})["processes"][0];
  const std::string lost = SiteIn(process, "lose_receipts")["blocks"][0]["address"];
  EXPECT_THAT(as_nobody({"show", absl::StrCat(std::stoull(lost, nullptr, 16) + 8), history_}, 0),
              AllOf(HasSubstr(lost + ", 3,000 bytes"), HasSubstr("definitely lost"),
                    HasSubstr("8 bytes inside it"), HasSubstr("allocated     lose_receipts")));
  EXPECT_THAT(
      as_nobody({"show", process["freed_blocks"][0]["address"], history_}, 0),
      AllOf(HasSubstr("allocated     take_orders"), HasSubstr("freed         ship_orders")));
  EXPECT_THAT(as_nobody({"show", "0x10", history_}, 125), HasSubstr("no block at 0x10"));
  EXPECT_THAT(as_nobody({"report", At("tuesday")}, 125), HasSubstr("no snapshot 'tuesday'"));
  EXPECT_THAT(as_nobody({"report", At("-1h")}, 125), HasSubstr("spans only"));
}

TEST_F(History, IntervalsFillItAndKeepThinsAllButTheNamed) {
  Record("tl", {"--label", "baseline"});
  const Outcome taken =
      RunMlbpf({"run", "-o", history_, "--label", "baseline", "--", "echo", "ran"});
  EXPECT_EQ(taken.status, 2);
  EXPECT_EQ(taken.out, "");

  constexpr int64_t kKeep = 128 << 10;
  Child shop({Program("history/shop"), "."});
  shop.AwaitStep();
  Attachment attachment(shop,
                        {"-o", history_, "--interval", "1ms", "--no-scan", "--keep", "128KiB"});
  shop.Send("tt");
  attachment.mlbpf().AwaitOutput("  take_orders");
  attachment.mlbpf().AwaitOutput("saved snapshot 100 in");
  const int64_t last = attachment.Stop().json["snapshot"];
  EXPECT_LE(fs::file_size(history_), kKeep);
  const std::vector<int64_t> numbers = Numbers();
  EXPECT_THAT(numbers, AllOf(Contains(1), Contains(last), testing::SizeIs(testing::Lt(last))));
  EXPECT_EQ(
      SiteIn(JsonOf({"report", At("baseline")})["processes"][0], "lose_receipts")["live_bytes"],
      15000);
  int64_t thinned = 1;
  while (std::ranges::count(numbers, thinned) > 0) ++thinned;
  EXPECT_THAT(RunMlbpf({"report", At(absl::StrCat(thinned))}).err, HasSubstr("thinned"));
}

TEST_F(History, AScriptsQuietChildrenShareALine) {
  const std::string shop = Program("history/shop");
  const std::string script = "for work in t t t t t l; do \"$0\" $work; done";
  const Outcome run = RunMlbpf({"run", "-o", history_, "--", "sh", "-c", script, shop});
  EXPECT_THAT(run.err, AllOf(HasSubstr("1 with problems found"), HasSubstr("  lose_receipts"),
                             ContainsRegex("No leaks and no errors in .*shop \\(5\\)"),
                             Not(HasSubstr("exact: no leaks"))));
  EXPECT_THAT(RunMlbpf({"report", history_, "--all"}).out, HasSubstr("  take_orders"));
}

TEST_F(History, GoToolPprofAndMsPrintShowTheLeakWithItsBytes) {
  Record("l");
  Record("ttllp");
  const auto exported = [&](const std::string& format, const Command& options = {}) {
    RunTool(Command{Mlbpf(), "export", history_, "--format", format, "-o", scratch_ / format} +
            options);
    return scratch_ / format;
  };
  const std::string go = "/usr/lib/go";
  const auto pprof = [&](const std::string& profile, const Command& options) {
    return RunTool(Command{"env", "GOROOT=" + go, "HOME=" + scratch_.path(), go + "/bin/go", "tool",
                           "pprof", "-top"} +
                   options + Command{profile});
  };
  const std::string profile = exported("pprof");
  EXPECT_THAT(pprof(profile, {"-unit=B"}),
              AllOf(Contains(ContainsRegex("^ *30000B .* lose_receipts$")),
                    Contains(ContainsRegex("^ *2000B .* take_orders$")),
                    Contains(ContainsRegex(" 32000B .* main$"))));
  EXPECT_THAT(pprof(profile, {"-alloc_objects", "-lines"}),
              Contains(ContainsRegex("^ *7 .* print_labels .*shop.c:[0-9]+$")));

  EXPECT_THAT(RunTool({"ms_print", exported("massif")}),
              AllOf(Contains(ContainsRegex("\\(15,000B\\) .*lose_receipts \\(shop.c:")),
                    Contains(ContainsRegex("\\(30,000B\\) .*lose_receipts \\(shop.c:"))));
  EXPECT_THAT(RunTool({"cat", exported("folded", {"--weight", "lost"})}),
              ElementsAre(ContainsRegex("^shop;.*;main;work;lose_receipts 30000$")));
  EXPECT_EQ(RunMlbpf({"export", history_, "--format", "folded", "-o", history_}).status, 2);
  EXPECT_THAT(Numbers(), ElementsAre(1, 2));
}

// The fixture's reports were made from its snapshots before they were stored. A later release may
// add fields to them, but must change none.
TEST_F(History, OfFormat1ReadsWhole) {
  fs::copy_file(SourcePath("tests/fixtures/format1.mlbpf"), history_);
  const std::vector<std::string> reports = absl::StrSplit(
      ReadFile(SourcePath("tests/fixtures/format1.jsonl")).value(), '\n', absl::SkipEmpty());
  ASSERT_THAT(Numbers(), ElementsAre(1, 2, 3));
  ASSERT_EQ(reports.size(), 3);
  for (const std::string& line : reports) {
    const Json expected = Json::parse(line);
    Command report = {"report", At(expected["snapshot"].dump())};
    if (expected["processes"][0].contains("freed_blocks")) report.emplace_back("--show-allocs");
    for (const Json& change : Json::diff(expected, JsonOf(report))) {
      const bool new_field =
          change["op"] == "add" && !change["path"].get<std::string>().ends_with("/-");
      EXPECT_TRUE(new_field) << change;
    }
  }
  Record("t");
  EXPECT_THAT(Numbers(), ElementsAre(1, 2, 3, 4));
}

}  // namespace
}  // namespace mlbpf::test::history_test
