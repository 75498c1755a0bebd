// Programs that handle signals do what they do untraced, and their handlers' calls count as their
// own.
#include <filesystem>
#include <fstream>
#include <regex>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::signals_test {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

// The number before `what` in the line that the program has printed.
int64_t Counted(const std::string& text, const std::string& what) {
  std::smatch match;
  if (!std::regex_search(text, match, std::regex("counted .*?(\\d+) " + what))) {
    throw std::runtime_error("no count of " + what + " in: " + text);
  }
  return std::stoll(match[1]);
}

using Calls = std::pair<int64_t, int64_t>;  // Allocations and frees.

Calls CallsBy(const Json& process, const std::string& function,
              const std::string& heap = "malloc") {
  Calls calls;
  for (const Json& site : process["sites"]) {
    const std::vector<std::string> stack = Functions(site["stack"]);
    if (site["heap"] != heap || stack.empty() || stack[0].find(function) == std::string::npos)
      continue;
    calls.first += site["allocs"].get<int64_t>();
    calls.second += site["frees"].get<int64_t>();
  }
  return calls;
}

struct Observed {
  Outcome target;
  Json process;
};

// Each program takes one step before its work and one after it.
class HandlingSignals : public testing::TestWithParam<std::string> {
 protected:
  static bool IsReady() { return GetParam() != "service" || InOwnPidNamespace(); }

  // With a C library of its own, since a uretprobe that another test has on the system's would act
  // on this program too.
  Command Isolated(const Command& command) const {
    std::filesystem::copy_file(kLibc, dir_ / "libc.so.6",
                               std::filesystem::copy_options::skip_existing);
    return Command{"env", "LD_LIBRARY_PATH=" + dir_ / ""} + command;
  }

  Observed Observe(const Command& command, const Command& options = {}) const {
    const std::string name = std::filesystem::path(command[0]).filename();
    if (GetParam() == "run") {
      const Report report = Trace(options + Command{"--no-scan"}, Isolated(command));
      return {report, report.process(name)};
    }
    Child target(Isolated(command));
    target.AwaitStep();
    std::optional<Attachment> attachment;
    if (GetParam() == "attach") {
      attachment.emplace(target, options);
    } else {
      attachment.emplace(Attachment::AllPids(),
                         options + Command{"--pin", "name:" + name, "--include", "name:" + name});
      Await("the probes", [&] { return HasBreakpoints(target.pid()); });
      attachment->CatchUp();
    }
    target.Step();
    target.AwaitStep();
    const Json process = attachment->Stop().process(name);
    return {target.Wait(), process};
  }

  // The kernel gives a process its own copy of each page that has one.
  static bool HasBreakpoints(pid_t pid) {
    std::ifstream smaps(absl::StrCat("/proc/", pid, "/smaps"));
    bool in_libc = false;
    for (std::string line; std::getline(smaps, line);) {
      if (line.find(" r-xp ") != std::string::npos) in_libc = line.ends_with("/libc.so.6");
      if (!line.starts_with("Anonymous:")) continue;
      if (std::exchange(in_libc, false) && !line.ends_with(" 0 kB")) return true;
    }
    return false;
  }

  static void ExpectSound(const Observed& observed) {
    EXPECT_EQ(observed.target.status, 0) << observed.target.err;
    EXPECT_THAT(observed.process["errors"], IsEmpty());
    EXPECT_EQ(observed.process["dropped_events"], 0);
  }

  void ExpectUntracedOutput(const Command& command, int least_allocations) const {
    const Outcome untraced = Execute(command);
    ASSERT_EQ(untraced.status, 0) << untraced.err;
    const Observed observed = Observe(command);
    ExpectSound(observed);
    EXPECT_EQ(observed.target.out, untraced.out);
    EXPECT_GE(observed.process["totals"]["allocs"], least_allocations);
  }

  TempDir dir_;
};

TEST_P(HandlingSignals, AHandlerAtEveryInstructionOfTheAllocatorIsCountedApart) {
  if (!IsReady()) return;
  // Thousands of stacks make each run slow, so each mode takes one place for the handler's stack.
  const char* stack = GetParam() == "run" ? "same" : GetParam() == "attach" ? "above" : "below";
  const Observed observed =
      Observe({Program("harm/interrupted"), stack}, {"--heap", "malloc", "--heap", "mmap"});
  ExpectSound(observed);
  const Json& process = observed.process;
  const int64_t signals = Counted(observed.target.err, "signals");
  const int64_t jumps = Counted(observed.target.err, "jumps");
  EXPECT_GT(signals, 1000);
  EXPECT_GT(jumps, 10);
  EXPECT_EQ(CallsBy(process, "handler_malloc"), Calls(signals, signals));
  EXPECT_EQ(CallsBy(process, "handler_new"), Calls(signals, signals));
  EXPECT_EQ(CallsBy(process, "handler_shared"), Calls(signals + jumps + 1, signals + jumps + 1));
  for (const char* function :
       {"by_malloc", "by_mapping_malloc", "by_calloc", "by_aligned_alloc", "by_new"}) {
    EXPECT_EQ(CallsBy(process, function), Calls(2, 1)) << function;
  }
  EXPECT_EQ(CallsBy(process, "by_realloc"), Calls(4, 3));
  EXPECT_EQ(CallsBy(process, "by_abandoned_malloc"), Calls(1, 1));
  EXPECT_EQ(CallsBy(process, "after_jump"), Calls(jumps, jumps));

  EXPECT_EQ(CallsBy(process, "handler_mmap", "mmap"), Calls(signals, signals));
  EXPECT_THAT(
      SitesIn(process, "(anonymous namespace)::by_mapping_malloc", "mmap"),
      testing::Each(testing::ResultOf([](const Json& site) { return Functions(site["stack"])[0]; },
                                      HasSubstr("handler_mmap"))));
}

TEST_P(HandlingSignals, HandlersOnAnAlternateStackMayInterruptEachOther) {
  if (!IsReady()) return;
  const Observed observed =
      Observe({Program("harm/signal_storm")},
              {"--resource", "handle:open=open_handle,close=close_handle,close=drop_handle"});
  ExpectSound(observed);
  const int64_t pairs = Counted(observed.target.err, "pairs");
  EXPECT_EQ(CallsBy(observed.process, "churn"), Calls(pairs, pairs));
  if (GetParam() == "service") return;  // It keeps off a new process's own code.
  EXPECT_EQ(CallsBy(observed.process, "churn", "handle"), Calls(pairs, pairs));
}

TEST_P(HandlingSignals, ACrashHandlersBacktraceLeadsThroughTheAllocator) {
  if (!IsReady()) return;
  for (const auto& [crash, culprit] :
       {std::pair{"abort", "damage_the_top"}, {"fault", "pass_a_bad_pointer"}}) {
    const Command command = {Program("harm/crash_handler"), crash};
    ASSERT_THAT(Execute(command).out, HasSubstr(absl::StrCat(culprit, "\nmain\n")));
    ExpectUntracedOutput(command, 1);
  }
}

TEST_P(HandlingSignals, RustGivesItsUntracedOutput) {
  if (!IsReady()) return;
  RunTool({"/usr/bin/rustc", SourcePath("tests/programs/harm/signals.rs"), "-o", dir_ / "rust"});
  ExpectUntracedOutput({dir_ / "rust"}, 20);
}

TEST_P(HandlingSignals, GoWithCgoGivesItsUntracedOutput) {
  if (!IsReady()) return;
  RunTool({"env", "GOCACHE=" + std::filesystem::path(Mlbpf()).replace_filename("go-cache").string(),
           "CGO_ENABLED=1", "go", "build", "-o", dir_ / "cgo",
           SourcePath("tests/programs/harm/signals.go")});
  ExpectUntracedOutput({dir_ / "cgo"}, 18'000);
}

TEST_P(HandlingSignals, AJvmGivesItsUntracedOutput) {
  if (!IsReady()) return;
  RunTool({"javac", "-J-XX:TieredStopAtLevel=1", "-d", dir_ / "",
           SourcePath("tests/programs/harm/Signals.java")});
  ExpectUntracedOutput({"java", "-Xmx32m", "-XX:+UseSerialGC", "-cp", dir_ / "", "Signals"}, 9'000);
}

INSTANTIATE_TEST_SUITE_P(, HandlingSignals, testing::Values("run", "attach", "service"),
                         [](const auto& mode) { return mode.param; });

}  // namespace
}  // namespace mlbpf::test::signals_test
