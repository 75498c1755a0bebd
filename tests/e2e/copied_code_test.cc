// Programs that copy or translate code, and so would meet breakpoints that the kernel knows nothing
// of.
#include <filesystem>

#include "gmock/gmock.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/verdicts.h"
#include "tests/support/watched.h"

namespace mlbpf::test::copied_code_test {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string Mover(const std::string& build = "") { return Program("untidy/moves_code" + build); }
std::string ReasonOf(const Json& process) { return process["coverage_reason"].dump(); }

class MovedAllocator : public testing::TestWithParam<Command> {};

TEST_P(MovedAllocator, IsRepairedByRunWhichSaysThatItCannotTraceIt) {
  Command command = GetParam();
  command[0] = Mover(command[0]);
  const Report report = Trace({}, command);
  EXPECT_EQ(report.out, "ok\n");
  EXPECT_EQ(report.status, 125) << report.err;
  EXPECT_THAT(report.err, HasSubstr("cannot be traced, because it has moved its code"));
  for (const Json& process : report.json["processes"]) {
    EXPECT_EQ(process["coverage"], "counters");
    EXPECT_THAT(process["sites"], IsEmpty()) << "its releases are no longer seen";
    EXPECT_THAT(process["errors"], IsEmpty());
  }
}

INSTANTIATE_TEST_SUITE_P(Each, MovedAllocator,
                         testing::Values(Command{"_static"}, Command{"_jemalloc"},
                                         Command{"_static32", "late"}, Command{"_static", "shared"},
                                         Command{"_jemalloc", "shared", "late"},
                                         Command{"_static", "late", "threads"},
                                         Command{"_static", "late", "fork"},
                                         Command{"_jemalloc", "unseen", "late"},
                                         Command{"", "libc"}, Command{"", "libc", "late", "fork"}));

TEST(MovedCode, WithoutProbesIsStillTracedAndNamed) {
  const Report report = Trace({}, {Mover(), "fork"});
  EXPECT_EQ(report.out, "ok\n");
  EXPECT_EQ(report.process()["coverage"], "exact");
  EXPECT_GE(LostBlocks(SiteIn(report.process(), "lose_after_move")), 9);
}

TEST(MovedCode, WithOnlyItsOwnOperatorNewLosesNoMoreThanThat) {
  const Report report = Trace({}, {Mover("_own_new")});
  EXPECT_EQ(report.out, "ok\n");
  EXPECT_THAT(ReasonOf(report.process()),
              HasSubstr("are not traced, because it has moved its code"));
  EXPECT_GE(LostBlocks(SiteIn(report.process(), "lose_after_move")), 9);
}

TEST(MovedCode, IsRepairedBeforeRunLeavesIt) {
  Child mlbpf({Mlbpf(), "run", "--", Mover("_static"), "late", "step"});
  mlbpf.AwaitStep();
  mlbpf.Step();
  mlbpf.AwaitStep();
  mlbpf.Signal(SIGTERM);
  mlbpf.AwaitOutput("moved its code");
  mlbpf.Wait();
  Await("the program to end well", [&] { return mlbpf.out().ends_with("ok\nstep\n"); });
}

TEST(MovedCode, IsNotSuspectedAtAProgramsOwnBreakpoints) {
  const Report report = Trace({}, {Program("untidy/own_traps")});
  EXPECT_EQ(report.out, "42 traps\n");
  EXPECT_EQ(report.process()["coverage"], "exact");
}

TEST(MovedCode, InItsFirstSecondIsLeftAloneByAttach) {
  Child shell({"sh", "-c", R"(echo step; read line; "$0" after=200 fork; "$1" after=200)",
               Mover("_static"), Mover("_jemalloc")});
  shell.AwaitStep();
  Attachment attachment(shell);
  EXPECT_EQ(shell.Wait().out, "step\nok\nok\n");
  EXPECT_EQ(attachment.Wait().process("moves_code_jemalloc")["coverage"], "counters");
}

TEST(MovedCode, InOneProcessKeepsAttachOffTheOthersOfThatFile) {
  // Another test may be running the built file.
  const TempDir directory;
  std::filesystem::copy_file(Mover("_jemalloc"), directory / "server");
  Child second({directory / "server", "step"});
  second.AwaitStep();
  {
    Attachment attachment(second);
    EXPECT_EQ(attachment.Stop().process()["coverage"], "since-attach");
  }
  Child first({directory / "server", "step"});
  first.AwaitStep();
  first.Step();
  first.AwaitStep();
  for (Child* process : {&first, &second}) {
    const Outcome refused = Execute({Mlbpf(), "attach", std::to_string(process->pid())});
    EXPECT_EQ(refused.status, 125);
    EXPECT_THAT(refused.err, HasSubstr(process == &first ? "because it has moved its code"
                                                         : "another process of it has moved"));
  }
  EXPECT_THAT(first.Wait().out, EndsWith("ok\nstep\n"));
  EXPECT_THAT(second.Wait().out, EndsWith("ok\nstep\n"));
}

TEST(MovedCode, ThatWasTooLateToKeepOffKillsNoSecondProcess) {
  const TempDir directory;
  std::filesystem::copy_file(Mover("_static"), directory / "server");
  Child shell({"sh", "-c", R"("$0" step; echo "status $?"; "$0" step)", directory / "server"});
  shell.AwaitStep();
  Attachment attachment(shell);
  shell.Send("\n\n");
  shell.AwaitOutput("status 133");
  attachment.mlbpf().AwaitOutput("gets no more probes");
  Await("the second to be refused", [&] {
    attachment.CatchUp();
    return attachment.mlbpf().out().find("another process of it has died") != std::string::npos;
  });
  EXPECT_THAT(shell.Wait().out, EndsWith("ok\nstep\n"));
}

TEST(MovedCode, IsLeftAloneAfterAnExecThatWasNotSeenAndUnderTheLoader) {
  for (const char* loader : {"", "/lib64/ld-linux-x86-64.so.2"}) {
    const TempDir directory;
    std::filesystem::copy_file(Mover("_jemalloc"), directory / "server");
    Child shell({"sh", "-c", R"(sleep 1.1; echo step; exec $1 "$0" after=700)",
                 directory / "server", loader});
    shell.AwaitStep();
    Execute({Mlbpf(), "attach", std::to_string(shell.pid())});
    EXPECT_EQ(shell.Wait().out, "step\nok\n") << loader;
  }
}

TEST(MovedCode, LeavesStandingWhatWasProvedBefore) {
  const TempDir directory;
  // At low addresses, plain numbers would now and then look like pointers to the lost blocks.
  std::filesystem::copy_file(Mover("_static_pie"), directory / "server");
  Child leaking({directory / "server", "step", "never"});
  Child shell({"sh", "-c", R"(read line; "$0" step)", directory / "server"});
  leaking.AwaitStep();
  Attachment attachment({std::to_string(leaking.pid()), std::to_string(shell.pid())});
  leaking.Send("\n\n");
  leaking.AwaitOutput("ok");
  attachment.CatchUp();
  shell.Send("\n\n");
  Await("its probes to go", [&] {
    attachment.CatchUp();
    return attachment.mlbpf().out().find("another process of it has moved") != std::string::npos;
  });
  for (const Json& process : attachment.Stop().json["processes"].get<std::vector<Json>>()) {
    if (process["pid"] != leaking.pid()) continue;
    EXPECT_EQ(process["coverage"], "counters");
    EXPECT_GE(LostBlocks(SiteIn(process, "lose_after_move")), 9);
  }
}

TEST(Shell, GetsNoProbesFromTheServiceUnlessARuleAsks) {
  if (!InOwnPidNamespace()) return;
  Child shell({"sh", "-c", R"(read line; exec qemu-x86_64 "$0" never)", Mover()});
  Child other({"bash", "-c", "read line"});
  Watched watched({"--uprobes", "perf", "--pin", "name:bash"});
  watched.Until(other.pid(), "since-attach");
  EXPECT_THAT(ReasonOf(watched.Now(shell.pid())), HasSubstr("a shell gets probes only if"));
  EXPECT_EQ(shell.Wait().out, "ok\n");
}

TEST(MovedCode, IsGivenThirtySecondsByTheService) {
  if (!InOwnPidNamespace()) return;
  Child mover({Mover("_jemalloc"), "step"});
  Child sibling({Mover("_jemalloc"), "step"});
  Child steady({Mover("_static_pie"), "step", "never"});
  Watched watched({"--interval", "1h"});
  for (Child* process : {&mover, &sibling, &steady}) {
    process->AwaitStep();
    EXPECT_EQ(watched.UntilReason(process->pid(), "first 30 s")["coverage"], "counters");
  }
  mover.Step();
  watched.UntilReason(mover.pid(), "because it has moved its code");
  EXPECT_THAT(mover.Wait().out, EndsWith("ok\nstep\n"));

  const Json traced = watched.Until(steady.pid(), "since-attach");
  EXPECT_GT(traced["overhead"]["watched_seconds"], 20);
  steady.Send("\n\n");
  steady.AwaitOutput("ok");
  EXPECT_GE(LostBlocks(SiteIn(watched.Now(steady.pid()), "lose_after_move")), 9);
  EXPECT_THAT(ReasonOf(watched.Now(sibling.pid())), HasSubstr("another process of it has moved"));
  EXPECT_THAT(sibling.Wait().out, EndsWith("ok\nstep\n"));
}

class Translator : public testing::TestWithParam<std::string> {
 protected:
  Command Translated() {
    const Command program = {Mover(), "step", "never"};
    if (GetParam() == "qemu") return Command{"qemu-x86_64"} + program;
    if (GetParam() == "renamed_qemu") {
      std::filesystem::copy_file("/usr/bin/qemu-x86_64", directory_ / "emulator");
      return Command{directory_ / "emulator"} + program;
    }
    return Command{"valgrind", "--tool=" + GetParam(), "--log-file=/dev/null"} +
           (GetParam() == "callgrind" ? Command{"--callgrind-out-file=" + directory_ / "out"}
                                      : Command{}) +
           program;
  }

  const std::string kOutput = "step\nstep\nok\nstep\n";
  const std::string kReason = "translates the code that it runs";
  TempDir directory_;
};

TEST_P(Translator, IsNotProbedByRun) {
  const Report report = Trace({}, Translated());
  EXPECT_EQ(report.out, kOutput);
  EXPECT_EQ(report.status, 125);
  EXPECT_THAT(report.err, HasSubstr(kReason));
}

TEST_P(Translator, IsNotProbedByAttach) {
  Child shell(Command{"sh", "-c", R"(echo step; read line; "$@")", "sh"} + Translated());
  shell.AwaitStep();
  Attachment attachment(shell);
  shell.Step();
  shell.AwaitStep();
  attachment.CatchUp();
  EXPECT_EQ(shell.Wait().out, "step\n" + kOutput);
  EXPECT_THAT(attachment.Wait().json.dump(), HasSubstr(kReason));
}

TEST_P(Translator, IsNotProbedByTheService) {
  if (!InOwnPidNamespace()) return;
  Child target(Translated());
  target.AwaitStep();
  Watched watched;
  EXPECT_EQ(watched.UntilReason(target.pid(), kReason)["coverage"], "counters");
  const Outcome added = watched.service().Ask({"ctl", "add", std::to_string(target.pid())});
  EXPECT_EQ(added.status, 125);
  EXPECT_THAT(added.err, HasSubstr(kReason));
  const Outcome outcome = target.Wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, kOutput);
}

INSTANTIATE_TEST_SUITE_P(Each, Translator,
                         testing::Values("callgrind", "memcheck", "qemu", "renamed_qemu"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace mlbpf::test::copied_code_test
