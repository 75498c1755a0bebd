// One small program for each place where a pointer can hide, judged at exit and while it runs.
#include "tests/support/verdicts.h"

#include <csignal>
#include <map>

#include "gmock/gmock.h"
#include "tests/support/long_form.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::verdicts_test {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// For each size of block, one letter a block: Definitely, Indirectly or Possibly lost, Reachable.
using Letters = std::map<int64_t, std::string>;

constexpr int64_t kControlSize = 999;

// The C library's own blocks are left out as long as they are reachable.
void ExpectVerdicts(const Report& report, const Json& process, Letters expected) {
  expected[kControlSize] = "D";
  ASSERT_TRUE(HasVerdicts(process)) << report.err << report.out;
  Letters found;
  for (const Json& site : process["sites"]) {
    if (site["live_blocks"] == 0) continue;
    const int64_t size = site["live_bytes"].get<int64_t>() / site["live_blocks"].get<int64_t>();
    std::string letters = std::string(BlocksJudged(site, "definitely_lost"), 'D') +
                          std::string(BlocksJudged(site, "indirectly_lost"), 'I') +
                          std::string(BlocksJudged(site, "possibly_lost"), 'P');
    if (expected.contains(size)) letters += std::string(BlocksJudged(site, "reachable"), 'R');
    if (!letters.empty()) std::ranges::sort(found[size] += letters);
  }
  EXPECT_EQ(found, expected) << report.err << report.out;
}

Report TraceLive(const Command& command, const Command& options = {}) {
  Child target(command + Command{"wait"});
  target.AwaitOutput("ready");
  Attachment attachment(target, options);
  target.Send("go\n");
  target.AwaitOutput("done");
  const Report report = attachment.Stop();
  EXPECT_EQ(target.Wait().status, 0);
  return report;
}

struct Case {
  std::string program;
  Letters at_exit;
};

void PrintTo(const Case& tested, std::ostream* out) { *out << tested.program; }

const std::vector<Case> kCases = {
    {"global", {{101, "R"}, {102, "R"}}},
    {"stack", {{111, "R"}, {112, "R"}}},
    {"register", {{121, "R"}, {122, "R"}, {123, "R"}}},
    {"tls", {{131, "R"}, {132, "R"}, {133, "R"}}},
    {"mmap_region", {{141, "R"}, {142, "R"}, {143, "R"}, {144, "D"}}},
    {"program_break", {{146, "R"}}},
    {"epoll_data", {{151, "R"}, {152, "R"}}},
    {"signal_stack", {{65161, "R"}, {65162, "R"}}},
    {"prot_none", {{8192, "R"}, {171, "R"}}},
    {"interior", {{181, "P"}, {182, "P"}}},
    {"tagged", {{191, "P"}, {192, "P"}}},
    {"cxx_interior", {{208, "R"}, {216, "R"}, {41, "R"}, {224, "P"}}},
    {"lost_list", {{231, "DIIIIIIIII"}, {232, "IIIIIIIIII"}}},
    {"lost_cycle", {{241, "DIIII"}}},
    {"freed_holder", {{251, "D"}}},
    {"before_top", {{264, "D"}}},
    {"ended_thread", {{271, "D"}, {272, "D"}}},
    {"coroutine", {{281, "R"}, {282, "R"}}},
    {"spare_bytes", {{291, "R"}, {292, "R"}}},
    {"global_32", {{101, "R"}, {102, "R"}}},
    {"stack_32", {{111, "R"}, {112, "R"}}},
    {"tls_32", {{131, "R"}, {132, "R"}, {133, "R"}}},
    {"mmap_region_32", {{141, "R"}, {142, "R"}, {143, "R"}, {144, "D"}}},
    {"epoll_data_32", {{151, "R"}, {152, "R"}}},
    {"signal_stack_32", {{65161, "R"}, {65162, "R"}}},
    {"lost_list_32", {{231, "DIIIIIIIII"}, {232, "IIIIIIIIII"}}},
    {"ended_thread_32", {{271, "D"}, {272, "D"}}},
};

const Letters& AtExit(const std::string& program) {
  return std::ranges::find(kCases, program, &Case::program)->at_exit;
}

class EachCase : public ::testing::TestWithParam<Case> {};

TEST_P(EachCase, AtExit) {
  const Report report = Trace({}, {Program("leaks/" + GetParam().program)});
  ExpectVerdicts(report, report.process(), GetParam().at_exit);
  EXPECT_EQ(report.status, 23);
}

TEST_P(EachCase, Live) {
  const Case& tested = GetParam();
  const Report report = TraceLive({Program("leaks/" + tested.program)});
  ExpectVerdicts(report, report.process(), tested.at_exit);
  EXPECT_EQ(report.status, 23);
}

TEST(Verdicts, WithoutAWalkAPointerInFreeMemoryCounts) {
  const Report report = TraceLive({Program("leaks/freed_holder")}, {"--no-inspect"});
  ExpectVerdicts(report, report.process(), {{251, "R"}});
  EXPECT_THAT(report.out, ::testing::HasSubstr("Stale pointers in the allocator's memory"));
}

INSTANTIATE_TEST_SUITE_P(Verdicts, EachCase, ::testing::ValuesIn(kCases),
                         ::testing::PrintToStringParamName());

constexpr const char* kPortableCases[] = {"global",      "stack",     "tls",
                                          "mmap_region", "lost_list", "freed_holder"};

class EachAllocator : public ::testing::TestWithParam<std::string> {};

TEST_P(EachAllocator, JudgesAsGlibcDoes) {
  for (const std::string name : kPortableCases) {
    SCOPED_TRACE(name);
    const Report report = Trace({}, {"env", "LD_PRELOAD=" + GetParam(), Program("leaks/" + name)});
    ExpectVerdicts(report, report.process(name), AtExit(name));
  }
}

INSTANTIATE_TEST_SUITE_P(Verdicts, EachAllocator,
                         ::testing::Values("libjemalloc.so.2", "libtcmalloc_minimal.so.4",
                                           "libmimalloc.so"),
                         [](const auto& info) { return info.param.substr(3, 8); });

TEST(Verdicts, MuslJudgesAsGlibcDoes) {
  const TempDir scratch;
  for (const std::string name : kPortableCases) {
    SCOPED_TRACE(name);
    const Report report =
        Trace({}, {Compile({"musl-gcc"}, "leaks/" + name + ".c", scratch / name)});
    ExpectVerdicts(report, report.process(), AtExit(name));
  }
}

TEST(Verdicts, AreGivenHoweverAProgramEnds) {
  const std::map<std::string, int> endings = {
      {"return", 23}, {"_exit", 23},        {"abort", 134},    {"segv", 139},
      {"term", 143},  {"other_thread", 23}, {"main_first", 23}};
  for (const auto& [how, status] : endings) {
    SCOPED_TRACE(how);
    const Report report = Trace({}, {Program("leaks/endings"), how});
    ExpectVerdicts(report, report.process(), {{311, "R"}});
    EXPECT_EQ(report.status, status);
  }
}

TEST(Verdicts, AreGivenWhenAThreadEndsAtTheSameMomentAsItsProcess) {
  for (const char* how : {"exit", "kill", "exit", "kill"}) {
    SCOPED_TRACE(how);
    Child mlbpf({Mlbpf(), "run", "--", Program("leaks/ends_together"), how});
    mlbpf.AwaitStep();
    mlbpf.Suspend();
    mlbpf.Step();
    mlbpf.AwaitOutput("ending");
    mlbpf.Signal(SIGCONT);
    const Outcome outcome = mlbpf.Wait();
    EXPECT_THAT(outcome.out + outcome.err, HasSubstr("LEAK  999 bytes in 1 block"));
  }
}

TEST(Verdicts, AreGivenForEachChild) {
  const Report forked = Trace({}, {Program("leaks/endings"), "fork"});
  ASSERT_EQ(forked.json["processes"].size(), 2);
  ExpectVerdicts(forked, forked.json["processes"][1], {{311, "R"}});
  EXPECT_EQ(forked.status, 23);

  const Report script = Trace(
      {}, {"sh", "-c", Program("leaks/global") + "; " + Program("leaks/lost_cycle") + "; true"});
  for (const std::string name : {"global", "lost_cycle"}) {
    ExpectVerdicts(script, script.process(name), AtExit(name));
  }
}

TEST(Verdicts, ABlockThatTheSizeFilterHidesStillHoldsPointers) {
  const Report report = Trace({"--min-size", "102"}, {Program("leaks/global")});
  ExpectVerdicts(report, report.process(), {{102, "R"}});
}

TEST(Verdicts, AThreadThatIsKilledInAForkKeepsItsBlock) {
  for (int run = 0; run < ShortOrLong(4, 10); ++run) {
    const Report report = Trace({}, {Program("leaks/forking_holder")});
    ExpectVerdicts(report, report.process(), {{113, "R"}});
  }
}

TEST(Verdicts, UnreadMemoryProvesNothing) {
  const Command command = {Program("leaks/unreadable")};
  for (const Report& report : {Trace({}, command), TraceLive(command)}) {
    EXPECT_FALSE(HasVerdicts(report.process()));
    EXPECT_EQ(SiteIn(report.process(), "lose_control")["live_blocks"], 1);
    EXPECT_THAT(report.out + report.err, HasSubstr("cannot read memory at 0x"));
    EXPECT_THAT(report.out + report.err, Not(HasSubstr("LEAK")));
  }
}

TEST(Verdicts, LossesAreUncertainBesideIoUring) {
  const Report report = Trace({}, {Program("leaks/io_uring")});
  EXPECT_EQ(SiteIn(report.process(), "lose_control")["uncertain"], true);
  EXPECT_THAT(report.err, HasSubstr("io_uring may hold pointers"));
}

TEST(Verdicts, AreGivenInsideAPidNamespace) {
  const TempDir scratch;
  Report report = {Execute({"unshare", "--pid", "--fork", "--mount-proc", Mlbpf(), "run", "--json",
                            scratch / "report", "--", Program("leaks/register")})};
  report.json = Json::parse(*ReadFile(scratch / "report"));
  ExpectVerdicts(report, report.process(), AtExit("register"));
}

}  // namespace
}  // namespace mlbpf::test::verdicts_test
