// A lost block is found whatever is left of its address, and a healthy one is never accused.
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "tests/support/debian_libraries.h"
#include "tests/support/long_form.h"
#include "tests/support/scans.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::proofs_test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Runs the commands one after the other under one mlbpf, and gives the last program of each.
std::vector<Json> TraceEach(const std::vector<Command>& commands) {
  std::string script;
  for (const Command& command : commands) script += absl::StrJoin(command, " ") + "; ";
  const Report report = Trace({}, {"sh", "-c", script + "true"});
  std::vector<Json> processes;
  for (const Json& process : report.json["processes"]) {
    if (process["command"] != "sh") processes.push_back(process);
  }
  if (processes.size() != commands.size()) throw std::runtime_error(report.err);
  return processes;
}

void ExpectOneBlockLost(const std::vector<Command>& commands) {
  const std::vector<Json> processes = TraceEach(commands);
  for (size_t i = 0; i < commands.size(); ++i) {
    SCOPED_TRACE(absl::StrJoin(commands[i], " "));
    EXPECT_EQ(processes[i]["outcome"]["findings"], Json({"leak"}));
    const std::vector<Json> sites = LeakingSites(processes[i]);
    EXPECT_EQ(sites.size() == 1 ? sites[0]["live_bytes"] : Json(sites), 77);
  }
}

void ExpectClean(const std::vector<Command>& commands) {
  const std::vector<Json> processes = TraceEach(commands);
  for (size_t i = 0; i < commands.size(); ++i) {
    SCOPED_TRACE(absl::StrJoin(commands[i], " "));
    EXPECT_THAT(processes[i]["outcome"]["findings"], IsEmpty()) << processes[i];
    EXPECT_EQ(processes[i]["outcome"]["check"], "complete") << processes[i]["outcome"];
    for (const Json& site : processes[i]["sites"]) {
      EXPECT_EQ(BlocksJudged(site, "reachable"), site["live_blocks"]) << site;
    }
  }
}

std::vector<Command> WithEach(const Command& program, const std::vector<std::string>& arguments) {
  std::vector<Command> commands;
  for (const std::string& argument : arguments) commands.push_back(program + Command{argument});
  return commands;
}

const std::vector<std::string> kDeadPlaces = {
    "slots",    "slots exit", "slots _exit",  "slots quick_exit", "slots abort",
    "argument", "result",     "ended_thread", "sleeping_thread",  "main_thread"};
const std::vector<std::string> kHealthyWays = {"dlopen",  "packed",       "across_pages",
                                               "code",    "first_free",   "handler",
                                               "strings", "held_at_exit", "held_by_handler"};

struct Toolchain {
  std::string c;
  std::string cxx;
  std::string level;
};

class EachToolchain : public testing::TestWithParam<Toolchain> {
 protected:
  std::string Build(const std::string& source, const Command& libraries = {}) {
    const Toolchain& tools = GetParam();
    const Command compiler = source.ends_with(".c")
                                 ? Command{tools.c}
                                 : Command{tools.cxx, "-std=c++17", "-fsized-deallocation"};
    return Compile(compiler + Command{tools.level, "-pthread", "-w"}, "proofs/" + source,
                   scratch_ / "target", libraries);
  }

  TempDir scratch_;
};

TEST_P(EachToolchain, DeadWordsHideNoLoss) {
  ExpectOneBlockLost(WithEach({Build("last_block.c")}, kDeadPlaces));
}

TEST_P(EachToolchain, CorrectCodeIsClean) {
  ExpectClean(WithEach({Build("healthy.c")}, kHealthyWays));
}

TEST_P(EachToolchain, OperatorsAreJudged) {
  const std::string program = Build("operators.cc");
  ExpectOneBlockLost({{program, "one"}});
  ExpectClean(WithEach({program}, {"empty", "right"}));
  const std::vector<Json> processes = TraceEach(WithEach({program}, {"zeroes", "wrong"}));
  EXPECT_EQ(LostBlocksIn(processes[0]), 10);
  std::vector<std::string> details;
  for (const Json& error : processes[1]["errors"]) {
    EXPECT_EQ(error["kind"], "mismatched-free");
    details.push_back(error["detail"]);
  }
  EXPECT_THAT(details,
              testing::ElementsAre("new of 56 bytes released by delete of 4 bytes",
                                   "new[] of 30 bytes released by delete[] of 20 bytes",
                                   "new aligned to 128 released by delete without an alignment",
                                   "new without an alignment released by delete aligned to 32",
                                   "new aligned to 4096 released by delete aligned to 64"));
}

TEST_P(EachToolchain, FontconfigsOffsetsAreFollowed) {
  const std::string program = Build("fontconfig.c", {"-lfontconfig"});
  const std::vector<Json> processes = TraceEach({{program}, {program, "lose"}});
  EXPECT_EQ(LostBlocksIn(processes[0]), 0);
  EXPECT_EQ(processes[1]["outcome"]["findings"], Json({"leak"}));
  EXPECT_EQ(LostBlocksIn(processes[1]), LostBlocksIn(processes[1], "lose_pattern"));
}

INSTANTIATE_TEST_SUITE_P(
    Proofs, EachToolchain,
    testing::Values(Toolchain{"gcc", "g++", "-O0"}, Toolchain{"gcc", "g++", "-O2"},
                    Toolchain{"clang", "clang++", "-O0"}, Toolchain{"clang", "clang++", "-O2"}),
    [](const auto& info) { return info.param.c + info.param.level.substr(1); });

class EachGlibc : public testing::TestWithParam<std::string> {};

TEST_P(EachGlibc, ThreadsAndExitsAreUnderstood) {
  const Command glibc = OnGlibcOf(GetParam());
  ExpectOneBlockLost(WithEach(glibc + Command{Program("proofs/last_block")}, kDeadPlaces));
  ExpectClean(WithEach(glibc + Command{Program("proofs/healthy")}, kHealthyWays));
  const Report unjoined = Trace({}, glibc + Command{Program("proofs/unjoined")});
  EXPECT_EQ(unjoined.status, 0);
  EXPECT_THAT(unjoined.err, HasSubstr("exact: 20 ended threads not joined\n"));
  EXPECT_EQ(SiteIn(unjoined.process(), "forget_threads", "thread-stack")["live_blocks"], 20);
  const Report twice = Trace({}, glibc + Command{Program("proofs/outcomes"), "double_free"});
  EXPECT_EQ(twice.process()["outcome"]["findings"], Json({"double-free"}));
}

// What is built here does not load on the C library of Debian 11.
INSTANTIATE_TEST_SUITE_P(Proofs, EachGlibc, testing::Values("bookworm", "trixie", "sid"),
                         [](const auto& info) { return info.param; });

TEST(Proofs, HoldInStaticAnd32BitPrograms) {
  for (const std::string variant : {"_static", "_32"}) {
    ExpectOneBlockLost(WithEach({Program("proofs/last_block" + variant)},
                                {"slots", "slots exit", "argument", "ended_thread"}));
    ExpectClean(WithEach({Program("proofs/healthy" + variant)},
                         {"packed", "across_pages", "held_at_exit", "held_by_handler"}));
  }
}

TEST(Proofs, HoldWithReturnTrampolines) {
  const Report report = Trace({"--returns", "trampolines"}, {Program("proofs/operators"), "one"});
  EXPECT_EQ(LostBlocksIn(report.process()), 1);
}

// The target does its work between two steps.
Report AttachForWork(const Command& command) {
  Child target(command);
  target.AwaitStep();
  Attachment attachment(target);
  target.Step();
  target.AwaitStep();
  return attachment.Stop();
}

TEST(RunningProofs, JemallocsRecordsAreNoRoots) {
  const Report report =
      AttachForWork({"env", "LD_PRELOAD=libjemalloc.so.2", Program("proofs/running"), "sizes"});
  EXPECT_EQ(LostBlocksIn(report.process(), "lose_each_size"), 6 * 200);
}

TEST(RunningProofs, LossesBesideAioAreUncertainAndFailNothing) {
  const Report report = AttachForWork({Program("proofs/running"), "aio"});
  EXPECT_EQ(report.status, 0);
  EXPECT_EQ(SiteIn(report.process(), "submit_requests")["uncertain"], true);
  EXPECT_THAT(report.out, HasSubstr("the kernel may hold pointers in AIO requests"));
}

TEST(RunningProofs, ATableIsFollowedFromMappingToMapping) {
  for (const char* how : {"new_mappings", "emptied_mappings"}) {
    SCOPED_TRACE(how);
    Child target({Program("proofs/running"), how});
    target.AwaitStep();
    Scans scans({std::to_string(target.pid())});
    target.Step();
    target.AwaitStep();
    for (int scan = 0; scan < ShortOrLong(2, 20); ++scan) {
      const std::vector<Json> sites = LeakingSites(scans.Next("move_table")[0]);
      EXPECT_THAT(sites, Not(IsEmpty()));
      for (const Json& site : sites) EXPECT_EQ(site["live_bytes"], 999);
    }
  }
}

TEST(RunningProofs, PointersBetweenWordsAndInCodeCount) {
  for (const char* how : {"packed", "across_pages", "code"}) {
    const Report report = AttachForWork({Program("proofs/healthy"), how, "step"});
    EXPECT_EQ(report.status, 0) << report.out;
    ASSERT_THAT(report.process()["sites"], Not(IsEmpty()));
    for (const Json& site : report.process()["sites"]) {
      EXPECT_EQ(BlocksJudged(site, "reachable"), site["live_blocks"]) << how;
    }
  }
}

TEST(RunningProofs, ThreadsThatWereNotJoinedAreNamed) {
  Child target({Program("proofs/unjoined"), "step"});
  target.AwaitStep();
  Scans scans({std::to_string(target.pid())});
  target.Step();
  target.AwaitStep();
  Await("all of them to be old enough", [&] {
    usleep(300'000);
    const std::vector<Json> sites = SitesIn(scans.Next()[0], "forget_threads", "thread-stack");
    return sites.size() == 1 && sites[0]["live_blocks"] == 20;
  });
}

TEST(AllClear, IsNotGivenToAProgramWithAHeapOfItsOwn) {
  const std::map<std::string, std::string> guesses = {
      {"mmap", "an allocator that mlbpf does not know"},
      {"shared", "shared memory"},
      {"sbrk", "on sbrk"},
      {"global", "global variables"}};
  for (const auto& [where, guess] : guesses) {
    SCOPED_TRACE(where);
    const Report report = Trace({}, {Program("proofs/own_heap"), where});
    EXPECT_EQ(report.status, 0);
    EXPECT_THAT(report.err, HasSubstr("but 50 MiB was not judged, likely"));
    EXPECT_THAT(report.err, HasSubstr(guess));
    EXPECT_THAT(report.err, Not(HasSubstr("no leaks")));
    EXPECT_THAT(AttachForWork({Program("proofs/own_heap"), where, "step"}).out,
                HasSubstr("but 50 MiB was not judged"));
  }
  const Command on_mmap = {Program("proofs/own_heap"), "mmap"};
  EXPECT_THAT(Trace({"--no-scan"}, on_mmap).err, HasSubstr("MiB was not judged"));
  EXPECT_EQ(Trace({"--fail-on", "unchecked"}, on_mmap).status, 23);
}

TEST(AllClear, IsGivenToAProgramThatHoldsAsMuchFromMalloc) {
  for (const std::string allocator :
       {"", "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so"}) {
    const Report report =
        Trace({}, {"env", "LD_PRELOAD=" + allocator, Program("proofs/own_heap"), "malloc"});
    EXPECT_THAT(report.err, HasSubstr("exact: no leaks and no errors\n")) << allocator;
  }
  EXPECT_EQ(Trace({"--fail-on", "unchecked"}, {Program("proofs/own_heap"), "malloc"}).status, 0);
}

TEST(AllClear, IsNotGivenWhileGlibUsesItsSlices) {
  const Report report = Trace({}, {Program("proofs/glib")});
  EXPECT_THAT(report.err, HasSubstr("G_SLICE=always-malloc"));
  EXPECT_THAT(report.err, Not(HasSubstr("no leaks")));
  const Report plain = Trace({}, {"env", "G_SLICE=always-malloc", Program("proofs/glib")});
  EXPECT_EQ(LostBlocksIn(plain.process("glib"), "lose_arrays"), 500);
  EXPECT_THAT(plain.err, Not(HasSubstr("G_SLICE")));
}

TEST(Sanitizer, IsNamedWithTheVariableThatTurnsItsLeakCheckOff) {
  const TempDir scratch;
  const std::string program =
      Compile({"g++", "-fsanitize=address"}, "proofs/new_and_malloc.cc", scratch / "sanitized");
  // This version of it fails on some of the address layouts that newer kernels choose.
  const Report report = Trace({}, {"setarch", "-R", "env", "ASAN_OPTIONS=detect_leaks=0", program});
  EXPECT_THAT(report.err, HasSubstr("cannot work under ptrace (ASAN_OPTIONS=detect_leaks=0"));
  EXPECT_EQ(LostBlocksIn(report.process("sanitized"), "LoseByNew"), 100);
  EXPECT_THAT(report.process("sanitized")["errors"], IsEmpty());
}

}  // namespace
}  // namespace mlbpf::test::proofs_test
