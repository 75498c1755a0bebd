// Every shape of process keeps right counts and names, under run and under attach.
#include <filesystem>

#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::processes_test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Names = std::vector<std::string>;

// Which of the functions of shapes.c each program ran, leaving out programs that ran none. Each
// function must have left two of its three blocks.
std::vector<Names> FunctionsRun(const Report& report) {
  std::vector<Names> programs;
  for (const Json& process : report.json["processes"]) {
    EXPECT_THAT(process["errors"], IsEmpty());
    EXPECT_EQ(process["dropped_events"], 0);
    Names names;
    for (const auto& [function, size] :
         {std::pair("at_first", 111), {"later", 222}, {"in_child", 333}, {"in_library", 444}}) {
      for (const Json& site : SitesIn(process, function)) {
        if (site["stack"][0]["function"] != function) continue;
        EXPECT_EQ(site["allocs"], 3) << function;
        EXPECT_EQ(site["live_bytes"], 2 * size) << function;
        EXPECT_EQ(site["stack_truncated"], false) << function;
        names.push_back(function);
      }
    }
    if (!names.empty()) programs.push_back(names);
  }
  return programs;
}

// The target is at its first step, of `steps`.
Report Follow(Child& target, Attachment& attachment, int steps) {
  for (int step = 1; step < steps; ++step) {
    target.Step();
    target.AwaitStep();
    attachment.CatchUp();
  }
  target.CloseInput();
  Report report = attachment.Wait();
  EXPECT_EQ(target.Wait().status, 0);
  EXPECT_EQ(report.status, 0) << report.out << report.err;
  return report;
}

Report AttachTo(const Command& command, int steps, const Command& options = {}) {
  Child target(command);
  target.AwaitStep();
  Attachment attachment(target, options);
  return Follow(target, attachment, steps);
}

struct Shape {
  const char* name;
  int steps;
  std::vector<Names> programs;
};

void PrintTo(const Shape& shape, std::ostream* out) { *out << shape.name; }

class EachShape : public testing::TestWithParam<Shape> {};

TEST_P(EachShape, UnderRun) {
  for (const char* program : {"processes/shapes", "processes/shapes32"}) {
    if (program == std::string("processes/shapes32") && GetParam().name == std::string("dlopen")) {
      continue;  // Debian's 64-bit archive has no 32-bit mimalloc.
    }
    const Report report = Trace({}, {Program(program), GetParam().name});
    EXPECT_EQ(report.status, 0) << program << report.err;
    EXPECT_EQ(FunctionsRun(report), GetParam().programs) << program;
  }
}

TEST_P(EachShape, UnderAttach) {
  EXPECT_EQ(
      FunctionsRun(AttachTo({Program("processes/shapes"), GetParam().name}, GetParam().steps)),
      GetParam().programs);
}

INSTANTIATE_TEST_SUITE_P(, EachShape,
                         testing::Values(Shape{"exec", 2, {{"at_first"}, {"later"}}},
                                         Shape{"exec-from-thread", 2, {{"at_first"}, {"later"}}},
                                         Shape{"vfork", 2, {{"at_first", "later"}, {"later"}}},
                                         Shape{"daemon", 2, {{"at_first"}, {"later"}}},
                                         Shape{"main-exits", 2, {{"at_first", "later"}}},
                                         Shape{"dlopen", 2, {{"at_first", "in_library"}}},
                                         Shape{"seccomp", 1, {{"at_first", "later"}}}));

TEST(Vfork, AChildsCallsBeforeItsExecAreItsParents) {
  EXPECT_THAT(FunctionsRun(Trace({}, {Program("processes/shapes"), "vfork-and-allocate"})),
              ElementsAre(Names{"at_first", "later", "in_child"}, Names{"later"}));
}

TEST(Exec, GivesOnePidTwoGenerations) {
  const Json processes = Trace({}, {Program("processes/shapes"), "exec"}).json["processes"];
  ASSERT_EQ(processes.size(), 2);
  EXPECT_EQ(processes[0]["pid"], processes[1]["pid"]);
  EXPECT_EQ(processes[0]["generation"], 0);
  EXPECT_EQ(processes[1]["generation"], 1);
}

TEST(PidReuse, NeverMixesTwoProcesses) {
  if (!InOwnPidNamespace()) return;
  const Command command = {Program("processes/shapes"), "reuse-pid"};
  for (const Report& report : {Trace({}, command), AttachTo(command, 3)}) {
    EXPECT_THAT(FunctionsRun(report),
                ElementsAre(Names{"at_first"}, Names{"in_child"}, Names{"later"}));
    const Json& processes = report.json["processes"];
    ASSERT_EQ(processes.size(), 3);
    EXPECT_EQ(processes[1]["pid"], processes[2]["pid"]);
    EXPECT_NE(processes[1]["generation"], processes[2]["generation"]);
  }
}

TEST(Upgrade, FilesThatAreDeletedOrReplacedAreStillProbedAndNamed) {
  for (const bool replace : {false, true}) {
    const TempDir dir;
    fs::copy(Program("processes/shapes"), dir / "shapes");
    fs::copy(kLibc, dir / "libc.so.6");
    Child target({"env", "LD_LIBRARY_PATH=" + dir.path(), dir / "shapes", "leaf"});
    target.AwaitStep();
    for (const char* file : {"shapes", "libc.so.6"}) {
      fs::remove(dir / file);
      if (replace) fs::copy(Program("core/hoard"), dir / file);
    }
    Attachment attachment(target);
    const Report report = Follow(target, attachment, 1);
    EXPECT_THAT(FunctionsRun(report), ElementsAre(Names{"later"}));
    EXPECT_EQ(report.process()["exe"], dir / "shapes");
    EXPECT_THAT(Functions(SiteIn(report.process(), "later")["stack"]),
                testing::Contains("__libc_start_call_main"));
  }
}

TEST(Container, FilesAreTakenFromItsOwnMountAndPidNamespace) {
  const TempDir dir;
  const Command command = {
      "unshare",
      "--mount",
      "--pid",
      "--fork",
      "--mount-proc",
      "sh",
      "-c",
      "mount -t tmpfs none $0 && cp $1 $2 $0 && LD_LIBRARY_PATH=$0 exec $0/shapes plain",
      dir.path(),
      Program("processes/shapes"),
      kLibc};
  for (const Report& report : {Trace({"--fail-on", "errors"}, command), AttachTo(command, 1)}) {
    EXPECT_THAT(FunctionsRun(report), ElementsAre(Names{"at_first"}));
    EXPECT_EQ(report.process("shapes")["exe"], dir / "shapes");
  }
  EXPECT_TRUE(fs::is_empty(dir.path()));
}

TEST(StrippedBinary, KeepsItsCountsAndGivesOffsetsThatNameItLater) {
  const TempDir dir;
  RunTool({"strip", "-o", dir / "shapes", Program("processes/shapes")});
  const Report report = Trace({}, {dir / "shapes", "leaf"});
  ASSERT_EQ(report.process()["sites"].size(), 1);
  const Json& site = report.process()["sites"][0];
  EXPECT_EQ(site["live_bytes"], 2 * 222);
  EXPECT_EQ(site["stack_truncated"], false);
  EXPECT_EQ(site["stack"][0]["function"], nullptr);
  EXPECT_EQ(site["stack"][0]["build_id"], BuildIdOf(Program("processes/shapes")));
  EXPECT_EQ(
      RunTool({"addr2line", "-fe", Program("processes/shapes"), site["stack"][0]["offset"]})[0],
      "later");
}

TEST(ByName, TakesEveryProcessOfThatNameAndNoOther) {
  if (!InOwnPidNamespace()) return;
  Child first({Program("processes/shapes"), "leaf"});
  Child second({Program("processes/shapes"), "leaf"});
  Child other({Program("core/bystander")});
  first.AwaitStep();
  second.AwaitStep();
  Attachment attachment({"--name", "shapes"});
  second.Wait();
  EXPECT_THAT(FunctionsRun(Follow(first, attachment, 1)),
              ElementsAre(Names{"later"}, Names{"later"}));
  EXPECT_EQ(other.Wait().status, 0) << "it had a breakpoint";
}

TEST(ByName, WaitsForAProcessOnlyWhenToldTo) {
  if (!InOwnPidNamespace()) return;
  const Outcome refused = Execute({Mlbpf(), "attach", "--name", "shapes"});
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, HasSubstr("--wait"));

  Attachment attachment({"--name", "shapes", "--wait"});
  Child target({Program("processes/shapes"), "leaf"});
  target.AwaitStep();
  attachment.CatchUp();
  EXPECT_THAT(FunctionsRun(Follow(target, attachment, 1)), ElementsAre(Names{"later"}));
}

}  // namespace
}  // namespace mlbpf::test::processes_test
