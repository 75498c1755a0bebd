// --check overflow finds writes past a block's end, and --watch-site names the line that made them.
#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/heaps.h"
#include "tests/support/servers.h"

namespace mlbpf::test::overflow_test {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const Command kCheck = {"--check", "overflow"};

using CountByDistance = std::map<int64_t, int64_t>;

// From glibc's rule for sizes on x86-64: 24, 40, 56 and so on.
int SpareBehind(int size) {
  int usable = 24;
  while (usable < size) usable += 16;
  return usable - size;
}

CountByDistance CasesWhere(const std::function<bool(int spare, int by)>& holds) {
  CountByDistance cases;
  for (int size = 1; size <= 256; ++size) {
    for (int by = 1; by <= 16; ++by) {
      if (holds(SpareBehind(size), by)) ++cases[by];
    }
  }
  return cases;
}

int64_t DistanceOf(const Json& error) {
  return std::ranges::count(Functions(error["alloc_stack"]), "at_depth") - 1;
}

CountByDistance FoundIn(const Report& report, const std::string& function) {
  CountByDistance found;
  for (const Json& error : report.process()["errors"]) {
    EXPECT_EQ(error["kind"], "overflow");
    EXPECT_LE(error["overrun_bytes"], DistanceOf(error));
    if (error["alloc_stack"][0]["function"] == function) {
      found[DistanceOf(error)] += error["count"].get<int64_t>();
    }
  }
  return found;
}

int64_t Total(const Report& report) {
  int64_t total = 0;
  for (const Json& error : report.process()["errors"]) total += error["count"].get<int64_t>();
  return total;
}

// docs/overflows.md quotes the totals of these two.
TEST(Overruns, OfTextAreFoundAtExitWhereverTheyChangeASpareByte) {
  const Report report = Trace(kCheck, {Program("stomp/overruns"), "fill-65"});
  EXPECT_EQ(report.status, 23) << report.err;
  EXPECT_EQ(FoundIn(report, "with_spare"), CasesWhere([](int spare, int) { return spare > 0; }));
  EXPECT_EQ(FoundIn(report, "without_spare"),
            CasesWhere([](int spare, int by) { return spare == 0 && by > 5; }));
  EXPECT_EQ(Total(report), 4021);
}

TEST(Overruns, OfZeroesOverZeroesShowOnlyInTheHeader) {
  const Report report = Trace(kCheck, {Program("stomp/overruns"), "fill-0"});
  EXPECT_EQ(FoundIn(report, "with_spare"),
            CasesWhere([](int spare, int by) { return spare > 0 && by > spare; }));
  EXPECT_EQ(FoundIn(report, "without_spare"), CasesWhere([](int spare, int) { return !spare; }));
  EXPECT_EQ(Total(report), 2076);
}

TEST(Overruns, AreFoundAtFreeWithTheirExactExtent) {
  const Report report = Trace(kCheck, {Program("stomp/overruns"), "freed"});
  EXPECT_EQ(FoundIn(report, "with_spare"),
            CasesWhere([](int spare, int by) { return by <= spare; }));
  for (const Json& error : report.process()["errors"]) {
    EXPECT_EQ(error["overrun_bytes"], DistanceOf(error));
    EXPECT_EQ(error["alloc_stack"][0]["line"], LineOf("stomp/overruns.c", "spare"));
    EXPECT_EQ(error["free_stack"][0]["line"], LineOf("stomp/overruns.c", "freed"));
  }
}

TEST(Overruns, AreFoundAtReallocAndKeptInTheHistory) {
  const TempDir dir;
  const Report report =
      Trace(kCheck + Command{"-o", dir / "history"}, {Program("stomp/overruns"), "realloc"});
  ASSERT_EQ(report.process()["errors"].size(), 1);
  const Json& error = report.process()["errors"][0];
  EXPECT_EQ(error["size"], 10);
  EXPECT_EQ(error["overrun_bytes"], 3);
  EXPECT_EQ(error["free_stack"][0]["line"], LineOf("stomp/overruns.c", "resized"));
  const Outcome stored = Execute({Mlbpf(), "report", dir / "history", "--json", "-"});
  EXPECT_EQ(Json::parse(stored.out)["processes"][0]["errors"][0], error);
}

TEST(Overruns, AreFoundAtASnapshotAndCountedOnce) {
  Child target({Program("stomp/overruns"), "waits"});
  target.AwaitStep();
  Attachment attachment(target, kCheck);
  target.Step();
  target.AwaitStep();
  attachment.CatchUp();
  attachment.mlbpf().AwaitOutput("written at least 2 bytes past its end");
  attachment.CatchUp();
  const Report report = attachment.Stop();
  EXPECT_EQ(report.status, 23);
  EXPECT_EQ(Total(report), 1);
  EXPECT_THAT(report.out,
              HasSubstr(absl::StrCat("attach ", target.pid(), " --watch-site with_spare")));
}

TEST(Overruns, GoUnreportedWithoutTheOption) {
  ExpectFlawless(Trace({}, {Program("stomp/overruns"), "realloc"}));
}

TEST(Overruns, AreSaidToBeUncheckedInOtherAllocators) {
  const Report report =
      Trace(kCheck, {"env", "LD_PRELOAD=libjemalloc.so.2", Program("stomp/overruns"), "realloc"});
  EXPECT_THAT(report.process("overruns")["errors"], IsEmpty());
  EXPECT_THAT(report.err, HasSubstr("overflows are not checked in jemalloc"));
}

void ExpectNoOverflow(const Report& report) {
  int64_t allocs = 0;
  for (const Json& process : report.json["processes"]) {
    EXPECT_THAT(process["errors"], IsEmpty());
    allocs += process["totals"]["allocs"].get<int64_t>();
  }
  EXPECT_GT(allocs, 0) << report.err;
}

TEST(NoOverflow, WhereAProgramUsesWhatUsableSizeAllows) {
  ExpectNoOverflow(Trace(kCheck, {Program("stomp/overruns"), "usable"}));
}

TEST(NoOverflow, InThreadsThatTradeBlocksOrInAnyFunction) {
  ExpectNoOverflow(Trace(kCheck, {Program("core/legal")}));
  ExpectNoOverflow(Trace(kCheck, {Program("core/every_function")}));
  ExpectNoOverflow(Trace(kCheck + Command{"--returns", "sites"}, {Program("core/legal")}));
}

TEST(NoOverflow, InTwentyStockPrograms) {
  const std::string text = SourcePath("LICENSE");
  const std::vector<Command> commands = {
      {"bash", "-c", "for i in {1..300}; do a[i]=x$i${a[i-1]}; done"},
      {"cmake", "--help-command-list"},
      {"curl", "--version"},
      {"date", "-u", "-d", "@0"},
      {"diff", text, SourcePath("README.md")},
      {"dpkg-query", "-W", "libc6"},
      {"find", SourcePath("userspace/base"), "-name", "*.h"},
      {"gcc", "-O2", "-S", "-o", "/dev/null", SourcePath("examples/leaky.c")},
      {"git", "diff", "--no-index", text, SourcePath("README.md")},
      {"grep", "-cE", "(free|open) +s[a-z]+", text},
      {"ip", "link", "show", "lo"},
      {"ls", "-lR", SourcePath("docs")},
      {"objdump", "-d", "/bin/true"},
      {"openssl", "dgst", "-sha256", text},
      {"perl", "-ne", "$n{$_} .= $_ for split; END { print scalar %n }", text},
      {"sed", "s/[aeiou]\\+/<&>/g", text},
      {"sort", text},
      {"sqlite3", ":memory:", "select group_concat(value) from generate_series(1, 5000)"},
      {"tar", "-cf", "-", "-C", SourcePath("docs"), "."},
      {"xz", "-c", text}};
  for (const Command& command : commands) {
    SCOPED_TRACE(command[0]);
    ExpectNoOverflow(Trace(kCheck + Command{"--no-scan"}, command));
  }
}

TEST(NoOverflow, InNginxUnderLoad) {
  const Nginx nginx;
  const Child load(nginx.Load());
  Attachment attachment(Command{std::to_string(nginx.pid()), "--interval", "200ms"} + kCheck);
  const int64_t before = nginx.Requests();
  Await("more requests", [&] { return nginx.Requests() > before + 30000; });
  ExpectNoOverflow(attachment.Stop());
}

void ExpectTheCopy(const Report& report) {
  EXPECT_EQ(report.status, 23) << report.err;
  ASSERT_EQ(report.process()["errors"].size(), 1) << report.out << report.err;
  const Json& error = report.process()["errors"][0];
  ASSERT_GE(error["stack"].size(), 3);
  EXPECT_THAT(error["stack"][0]["module"], HasSubstr("libc.so"));
  EXPECT_EQ(error["stack"][1]["function"], "copy_badly");
  EXPECT_EQ(error["stack"][1]["line"], LineOf("stomp/copier.c", "overrun"));
  EXPECT_THAT(Functions(error["stack"]), Contains("main"));
  EXPECT_EQ(error["alloc_stack"][0]["line"], LineOf("stomp/copier.c", "made"));
}

TEST(WatchSite, TheCommandThatAReportEndsWithNamesTheCopy) {
  const Report first = Trace(kCheck, {Program("stomp/copier")});
  const std::string advice = "mlbpf run --watch-site make_label -- " + Program("stomp/copier");
  ASSERT_THAT(first.err, HasSubstr(advice + "\n"));
  ExpectTheCopy(Trace({"--watch-site", "make_label"}, {Program("stomp/copier")}));
}

TEST(WatchSite, NamesTheCopyUnderAttach) {
  Child target({Program("stomp/copier")});
  target.AwaitStep();
  Attachment attachment(target, {"--watch-site", "make_label"});
  EXPECT_EQ(target.Wait().status, 0);
  ExpectTheCopy(attachment.Wait());
}

TEST(WatchSite, SaysWhenNoBlockCameFromThatFunction) {
  const Report report = Trace({"--watch-site", "absent"}, {Program("stomp/overruns"), "usable"});
  EXPECT_EQ(report.status, 125);
  EXPECT_THAT(report.err, HasSubstr("was allocated in absent"));
}

}  // namespace
}  // namespace mlbpf::test::overflow_test
