#include "tests/support/heaps.h"

namespace mlbpf::test::resources_test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;

const std::string kLease = "lease:open=lease_take,close=lease_return,weight=arg2";

Report TraceLeases(const std::string& spec, const std::string& use) {
  return Trace({"--resource", spec}, {Program("heaps/leases"), use});
}

TEST(Resource, FindsALeakedDatabaseAndALeakedStreamTogether) {
  const Report report =
      Trace({"--resource", "db:open=sqlite3_open,close=sqlite3_close,out=arg2,in=libsqlite3",
             "--resource", "stream:open=fopen,close=fclose", "--fail-on", "errors"},
            {Program("heaps/open_handles")});
  ExpectFlawless(report);
  EXPECT_EQ(CountsIn(report.process(), "query", "db"), (Counts{3, 2, 1}));
  EXPECT_EQ(CountsIn(report.process(), "read_settings", "stream"), (Counts{3, 2, 1}));
  EXPECT_EQ(SiteIn(report.process(), "query", "db")["stack"][0]["line"],
            LineOf("heaps/open_handles.c", "database"));
  EXPECT_THAT(report.err, AllOf(HasSubstr("query"), HasSubstr("read_settings")));
}

TEST(Resource, FourLeasesOf100RankAboveThirtyOf3) {
  for (const char* program : {"heaps/leases", "heaps/leases32"}) {
    const Report report = Trace({"--resource", kLease}, {Program(program), "weights"});
    ExpectFlawless(report);
    EXPECT_EQ(CountsIn(report.process(), "take_heavy", "lease"), (Counts{4, 0, 400}));
    EXPECT_EQ(CountsIn(report.process(), "take_light", "lease"), (Counts{30, 0, 90}));
    EXPECT_EQ(CountsIn(report.process(), "take_and_return", "lease"), (Counts{5, 5, 0}));
    ASSERT_THAT(report.err, HasSubstr("take_light"));
    EXPECT_LT(report.err.find("take_heavy"), report.err.find("take_light"));
    // The pool's own block has the address of the first lease.
    EXPECT_EQ(CountsIn(report.process(), "lease_take", "malloc"), (Counts{1, 0, 4096}));
  }
}

TEST(Resource, WithoutWeightsEachCountsOneAndAnyArgumentMayClose) {
  const Report report =
      TraceLeases("lease:open=lease_take,close=lease_return_to,handle=arg2", "weights");
  ExpectFlawless(report);
  EXPECT_EQ(CountsIn(report.process(), "take_heavy", "lease"), (Counts{4, 0, 4}));
  EXPECT_EQ(CountsIn(report.process(), "take_and_return", "lease"), (Counts{5, 5, 0}));
  ASSERT_THAT(report.err, HasSubstr("take_heavy"));
  EXPECT_LT(report.err.find("take_light"), report.err.find("take_heavy"));
}

TEST(Resource, AnIntHandleMayBeZero) {
  const Report report =
      TraceLeases("slot:open=slot_open,close=slot_close,width=32,fail=-1", "returned_slots");
  ExpectFlawless(report);
  EXPECT_EQ(CountsIn(report.process(), "use_returned_slots", "slot"), (Counts{2, 1, 1}));
}

TEST(Resource, AnIntHandleMayComeBackThroughAPointer) {
  const Report report = TraceLeases(
      "slot:open=slot_create,close=slot_close,width=32,out=arg2,fail=-1", "stored_slots");
  ExpectFlawless(report);
  EXPECT_EQ(CountsIn(report.process(), "use_stored_slots", "slot"), (Counts{2, 1, 1}));
}

TEST(Resource, FunctionsThatCallEachOtherCountOnce) {
  const Report report = TraceLeases(
      kLease + ",open=lease_take_small,open=lease_take_checked,close=lease_drop", "wrappers");
  ExpectFlawless(report);
  EXPECT_EQ(CountsIn(report.process(), "use_wrappers", "lease"), (Counts{3, 2, 7}));
  EXPECT_EQ(CountsIn(report.process(), "lease_take_checked", "lease"), Counts());
}

TEST(Resource, AResizeMovesTheHandleUnlessItFails) {
  const Report report = TraceLeases(kLease + ",resize=lease_grow", "grow");
  ExpectFlawless(report);
  EXPECT_EQ(CountsIn(report.process(), "grow", "lease"), (Counts{2, 1, 50}));
}

TEST(Resource, MethodsAreNamedAsInTheSource) {
  const Report report =
      Trace({"--resource", "c:open=net::Pool::Acquire,close=net::Pool::Release,handle=arg2"},
            {Program("heaps/methods")});
  ExpectFlawless(report);
  EXPECT_EQ(CountsIn(report.process(), "main", "c"), (Counts{3, 2, 1}));
}

TEST(Resource, WrongReleasesAreReportedWhileTheProgramRuns) {
  const TempDir scratch;
  Child mlbpf({Mlbpf(), "run", "--json", scratch / "json", "--resource", kLease, "--",
               Program("heaps/leases"), "wrong"});
  mlbpf.AwaitOutput("return_stranger");
  mlbpf.AwaitOutput("return_again");
  const Report report = {mlbpf.Wait(), Json::parse(ReadFile(scratch / "json").value())};
  EXPECT_EQ(report.status, 23);
  const Json& errors = report.process()["errors"];
  ASSERT_EQ(errors.size(), 2);
  EXPECT_EQ(errors[0]["kind"], "invalid-free");
  EXPECT_EQ(errors[0]["heap"], "lease");
  EXPECT_THAT(Functions(errors[0]["stack"]), Contains("return_stranger"));
  ExpectDoubleRelease(errors[1], "lease", "return_twice", "return_twice", "return_again");
}

void ExpectSpecRefusal(const Command& specs, int status, const std::string& message) {
  const Outcome outcome =
      Execute(Command{Mlbpf(), "run"} + specs + Command{"--", Program("heaps/leases"), "weights"});
  EXPECT_EQ(outcome.status, status) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr(message));
  EXPECT_THAT(outcome.err, Not(HasSubstr("INVALID FREE")));
}

TEST(Resource, ABadSpecIsRefusedWithTheNearestNames) {
  ExpectSpecRefusal({"--resource", kLease + ",hadnle=arg1"}, 2, "\"handle\"");
  ExpectSpecRefusal({"--resource", kLease, "--resource", kLease}, 2, "lease");
  ExpectSpecRefusal({"--resource", "l:open=lease_tkae,close=lease_return"}, 125, "lease_take");
  ExpectSpecRefusal({"--resource", "l:open=lease_take,close=leas_return"}, 125, "lease_return");
  ExpectSpecRefusal({"--resource", "l:open=fopen,close=fclose,in=libnothing"}, 125, "libnothing");
}

TEST(Resource, AttachRefusesAMissingFunctionAtOnce) {
  Child target({Program("history/shop"), "."});
  target.AwaitStep();
  const Outcome outcome = Execute({Mlbpf(), "attach", std::to_string(target.pid()), "--resource",
                                   "stream:open=fopne,close=fclose"});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("has no fopne"), HasSubstr("fopen")));
}

class Leaving : public ::testing::TestWithParam<const char*> {};

TEST_P(Leaving, TheTargetSurvivesAndIsCountedRightly) {
  const Report report = Trace(
      {"--show-allocs", "--fail-on", "errors", "--resource",
       ("h:open=open_or_throw,open=open_or_jump,open=open_by_tail_call,open=open_by_pointer,"
        "open=open_by_malloc,open=open_after_yield,resize=resize_or_throw,close=close_handle")},
      {Program("heaps/leaving"), GetParam()});
  ExpectFlawless(report);
  EXPECT_EQ(report.out, "survived\n");
  EXPECT_EQ(CountsIn(report.process(), GetParam(), "h"), (Counts{5, 2, 3}));
  EXPECT_EQ(BlocksOf(report.process(), "h").size(), 3);
}

INSTANTIATE_TEST_SUITE_P(OpenFunction, Leaving,
                         ::testing::Values("throwing", "resizing", "jumping", "tail_calling",
                                           "pointer_calling", "malloc_calling", "on_fiber"),
                         [](const auto& way) { return way.param; });

TEST(NewThatThrows, TheTargetSurvivesAndIsCountedRightly) {
  for (const std::string preload : {"", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"}) {
    SCOPED_TRACE(preload);
    const Report report = Trace({"--fail-on", "errors,dropped"},
                                {"env", "LD_PRELOAD=" + preload, Program("heaps/new_throws")});
    EXPECT_EQ(report.status, 0) << report.err;
    EXPECT_THAT(report.out, HasSubstr("caught\ncaught\ncaught\n"));
    // The exceptions and the output buffer are blocks too, but the library asks for those.
    std::vector<Json> sizes;
    for (const Json& site : report.process("new_throws")["sites"]) {
      if (!Functions(site["stack"]).at(0).starts_with("allocate(")) continue;
      EXPECT_EQ(site["allocs"], 1);
      sizes.push_back(site["live_bytes"]);
    }
    EXPECT_EQ(sizes, std::vector<Json>(4, 333));
  }
}

}  // namespace
}  // namespace mlbpf::test::resources_test
