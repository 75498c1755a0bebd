// Python's frames and objects. MLBPF_PYTHONS may list more interpreters to try, with colons
// between.
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/fd.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/debian_libraries.h"
#include "tests/support/explained.h"
#include "tests/support/inventories.h"
#include "tests/support/long_form.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/runtimes.h"
#include "tests/support/servers.h"
#include "tests/support/toolchain.h"
#include "tests/support/watched.h"

namespace mlbpf::test::python_test {
namespace {

using absl::StrCat;
using testing::HasSubstr;
using testing::Not;

constexpr char kPython[] = "/usr/bin/python3";
// The interpreter has thousands of sites of its own.
const Command kOnlyTwins = {"--min-size", "2000", "--max-size", "3000"};

Command PythonOf(const std::string& suite, const std::string& version) {
  const std::string name = "python" + version;
  std::vector<std::string> packages = {name + "-minimal", "lib" + name + "-minimal",
                                       "lib" + name + "-stdlib", "libexpat1", "zlib1g"};
  const std::string root = UnpackedPackages("python-" + suite, packages, suite);
  Command python = Command{"PYTHONHOME=" + root + "/usr"} + OnGlibcOf(suite, LibraryPathIn(root)) +
                   Command{root + "/usr/bin/" + name};
  // Installing a package would have compiled its modules.
  RunTool(Command{"env", "-u", "PYTHONDONTWRITEBYTECODE"} + python +
          Command{"-c", suite == "bullseye" ? "" : "import asyncio, ctypes, typing"});
  return python;
}

std::vector<std::string> Interpreters() {
  const char* more = std::getenv("MLBPF_PYTHONS");
  return absl::StrSplit(StrCat("system:trixie:", more ? more : ""), ':', absl::SkipEmpty());
}

class Python : public testing::Test {
 protected:
  Python() {
    const std::string headers =
        RunTool({kPython, "-c", "import sysconfig; print(sysconfig.get_path('include'))"}).at(0);
    Compile({"gcc", "-g", "-O1", "-shared", "-fPIC", "-I" + headers}, "runtimes/extension/ledger.c",
            scratch_ / "ledger.abi3.so");
  }

  Command Script(const std::string& name, const Command& interpreter = {kPython}) const {
    return Command{"env", "PYTHONDONTWRITEBYTECODE=1", "PYTHONPATH=" + scratch_.path()} +
           interpreter + Command{RuntimeSource(name)};
  }

  const TempDir scratch_;
};

class EachPython : public Python, public testing::WithParamInterface<std::string> {
 protected:
  Command Script(const std::string& name) const {
    return Python::Script(name, GetParam() == "system"   ? Command{kPython}
                                : GetParam() == "trixie" ? PythonOf("trixie", "3.13")
                                                         : Command{GetParam()});
  }
};
INSTANTIATE_TEST_SUITE_P(, EachPython, testing::ValuesIn(Interpreters()));

std::vector<Json> PythonFrames(const Json& site) {
  std::vector<Json> frames;
  for (const Json& frame : site["stack"]) {
    if (frame.value("runtime", "") == "python") frames.push_back(frame);
  }
  return frames;
}

// Lost blocks, by the function and line of their innermost Python frame in twins.py.
std::map<std::string, int64_t> LossesByLine(const Json& process) {
  std::map<std::string, int64_t> losses;
  for (const Json& site : process["sites"]) {
    const std::vector<Json> frames = PythonFrames(site);
    const int64_t lost = site.contains("verdicts")
                             ? site["verdicts"]["definitely_lost"]["blocks"].get<int64_t>()
                             : 0;
    if (lost > 0 && !frames.empty() && frames[0]["file"] == RuntimeSource("twins.py") &&
        frames[0]["function"] != "<module>")
      losses[StrCat(frames[0]["function"].get<std::string>(), ":", frames[0]["line"].get<int>())] +=
          lost;
  }
  return losses;
}

Json LeakingSite(const Json& process, const std::string& function) {
  const std::vector<Json> sites = SitesIn(process, function);
  if (sites.empty()) throw std::runtime_error("no site is in " + function);
  return std::ranges::max(sites, {},
                          [](const Json& site) { return site["live_blocks"].get<int>(); });
}

std::string At(const std::string& function, const std::string& tag) {
  return StrCat(function, ":", LineOf("runtimes/twins.py", tag));
}

void ExpectOnlyTheLeakingTwins(const Report& report) {
  const auto most = testing::AllOf(testing::Ge(90), testing::Le(100));
  EXPECT_THAT(LossesByLine(report.json["processes"].back()),
              testing::ElementsAre(testing::Pair(At("lose_buffer", "buffer"), most),
                                   testing::Pair(At("lose_entry", "entry"), most),
                                   testing::Pair(At("lose_in_task", "task"), most),
                                   testing::Pair(At("lose_in_thread", "thread"), most)));
  EXPECT_THAT(
      report.out + report.err,
      testing::ContainsRegex(StrCat(
          "nothing points to them\n  lose_entry +twins.py:", LineOf("runtimes/twins.py", "entry"),
          ", via post_entry \\(ledger.c:", LineOf("runtimes/extension/ledger.c", "entry"),
          "\\)\n  repeat +twins.py:")));
}

TEST_P(EachPython, RunNamesTheLinesThatLoseAndNotTheirTwins) {
  const Report report = Trace(kOnlyTwins, Script("twins.py"));
  ExpectOnlyTheLeakingTwins(report);
  // The extension's frame, then Python's, and then the interpreter's that runs those.
  const std::vector<std::string> functions =
      Functions(LeakingSite(report.json["processes"].back(), "lose_entry")["stack"]);
  EXPECT_EQ(functions.at(0), "post_entry");
  const auto python = std::ranges::find(functions, "lose_entry");
  EXPECT_THAT(std::vector(python, functions.end()), testing::Contains("_PyEval_EvalFrameDefault"));
  EXPECT_THAT(std::vector(functions.begin(), python),
              Not(testing::Contains("_PyEval_EvalFrameDefault")));
}

TEST_P(EachPython, SoDoesAttach) {
  Child target(Script("twins.py"));
  target.AwaitStep();
  Attachment attachment(target);
  target.Step();
  target.AwaitStep();
  ExpectOnlyTheLeakingTwins(attachment.Stop());
}

TEST_P(EachPython, SoDoesTheService) {
  if (!InOwnPidNamespace()) return;
  Watched watched({"--interval", "2s"});
  const Child target(Script("twins.py") + Command{"forever"});
  watched.service().mlbpf().AwaitOutput(
      StrCat("lose_buffer (twins.py:", LineOf("runtimes/twins.py", "buffer"), ")"));
  EXPECT_THAT(watched.service().mlbpf().err(),
              Not(testing::ContainsRegex("(LEAK|lost)[^\n]*free_buffer")));
}

TEST_P(EachPython, TheServiceNamesThemAllInAProcessThatItTraces) {
  if (!InOwnPidNamespace()) return;
  Child target(Script("twins.py"));
  target.AwaitStep();
  Watched watched;
  watched.Now(target.pid());
  ASSERT_EQ(watched.service().Ask({"ctl", "add", StrCat(target.pid())}).status, 0);
  watched.Until(target.pid(), "since-attach");
  target.Step();
  target.AwaitStep();
  const auto has_losses = [](const Json& process) { return LossesByLine(process).size() >= 4; };
  EXPECT_THAT(LossesByLine(watched.Until(target.pid(), "the losses", has_losses)),
              testing::ElementsAre(testing::Key(At("lose_buffer", "buffer")),
                                   testing::Key(At("lose_entry", "entry")),
                                   testing::Key(At("lose_in_task", "task")),
                                   testing::Key(At("lose_in_thread", "thread"))));
}

TEST_P(EachPython, StacksEqualThoseOfTraceback) {
  const Report report = Trace({"--no-scan", "--min-size", "77777", "--max-size", "77777"},
                              Script("sampled.py") + Command{scratch_ / "stacks"});
  const Json expected = Json::parse(*ReadFile(scratch_ / "stacks"));
  std::map<std::string, int> seen;
  for (const Json& site : report.json["processes"].back()["sites"]) {
    std::string stack;
    for (const Json& frame : PythonFrames(site)) {
      stack += StrCat(frame["function"].dump(), " ", frame["file"].dump(), ":",
                      frame["line"].is_null() ? 0 : frame["line"].get<int>(), "\n");
    }
    std::erase(stack, '"');
    seen[stack] += site["allocs"].get<int>();
  }
  int equal = 0;
  std::string missed;
  for (const auto& [stack, count] : expected.items()) {
    equal += std::min(seen[stack], count.get<int>());
    if (seen[stack] == 0) missed = stack;
  }
  std::cout << equal << " of 1,000 are equal, in " << expected.size() << " stacks\n";
  EXPECT_GE(equal, 990) << missed;
  EXPECT_GT(expected.size(), 100);
}

TEST_P(EachPython, InspectCountsClassesNamesTheDictAndTellsGarbageFromLeaks) {
  Child target(Script("objects.py") + Command{"5000"});
  target.AwaitStep();
  const Report report = Inspect(target.pid());
  const Json& process = report.process();
  EXPECT_EQ(process["runtime"], "python");
  EXPECT_NEAR(GroupOf(process, "__main__.Order")["live_blocks"].get<double>(), 50'000, 1000);
  const Json orders = HolderOf(process, "__main__.orders");
  EXPECT_EQ(orders["container"], "dict");
  EXPECT_GT(orders["retained_bytes"], 50'000 * 100);
  EXPECT_NEAR(CertainlyLost(GroupOf(process, "__main__.Receipt")), 5000, 100);
  EXPECT_NEAR(GroupOf(process, "__main__.Cycle")["live_blocks"].get<double>(), 20'000, 400);
  EXPECT_EQ(CertainlyLost(GroupOf(process, "__main__.Cycle")), 0);
  EXPECT_EQ(CertainlyLost(GroupOf(process, "list")), 0);
  EXPECT_GT(HolderOf(process, "garbage that awaits Python's collector")["retained_bytes"],
            20'000 * 150);
  EXPECT_EQ(report.status, 23);

  Child healthy(Script("objects.py") + Command{"0"});
  healthy.AwaitStep();
  const Report clean = Inspect(healthy.pid());
  EXPECT_EQ(clean.status, 0) << clean.out << clean.err;
}

TEST_F(Python, FlaskUnderLoadHasNoCertainLoss) {
  Child shop(Script("shop.py") + Command{"0.002"});
  shop.AwaitOutput("ready");
  for (int round = 0; round < ShortOrLong(4, 100); ++round) {
    const Report report = Inspect(shop.pid());
    ASSERT_EQ(CertainlyLostOfSize(report.process()), 0) << report.out << report.err;
    ASSERT_EQ(report.status, 0) << report.out << report.err;
    EXPECT_GT(GroupOf(report.process(), "function")["live_blocks"], 3000);
  }
}

TEST_F(Python, PageFaultsHaveItsFrames) {
  Child target(Script("piling.py") + Command{"objects"});
  target.AwaitOutput("ready");
  const Report report = AttachUntilItGrows(StrCat(target.pid()), {"--heap", "pages"});
  EXPECT_THAT(report.out + report.err,
              testing::ContainsRegex("TOUCHED  about [0-9.]+ MiB\n  <[a-z]+> +piling.py:"));
  EXPECT_EQ(LargestPlaceOf(report.process()), "managed-heap");
  EXPECT_THAT(report.out + report.err, HasSubstr("in Python's heap"));
}

TEST_F(Python, GrowthInCIsCalledNative) {
  Child target(Script("piling.py") + Command{"native"});
  target.AwaitOutput("ready");
  const Report report = AttachUntilItGrows(StrCat(target.pid()));
  EXPECT_EQ(LargestPlaceOf(report.process()), "reachable-blocks");
  EXPECT_THAT(report.out + report.err, HasSubstr("That is native memory, and not Python's heap"));
}

TEST_F(Python, ItsFramesAreSuppressedStoredAndExported) {
  ASSERT_TRUE(WriteFile(scratch_ / "rules", "leak:lose_buffer\n").ok());
  const Report report =
      Trace(kOnlyTwins + Command{"--suppressions", scratch_ / "rules", "-o", scratch_ / "history"},
            Script("twins.py"));
  const Json& process = report.json["processes"].back();
  EXPECT_EQ(LeakingSite(process, "lose_buffer")["suppressed_by"], "leak:lose_buffer");
  EXPECT_EQ(LeakingSite(process, "lose_entry")["suppressed_by"], nullptr);
  const Json stored =
      Json::parse(Execute({Mlbpf(), "report", scratch_ / "history", "--json", "-"}).out);
  EXPECT_EQ(LeakingSite(stored["processes"].back(), "lose_entry")["stack"],
            LeakingSite(process, "lose_entry")["stack"]);
  EXPECT_THAT(Execute({Mlbpf(), "export", scratch_ / "history", "--format", "folded"}).out,
              HasSubstr("work;repeat;lose_entry;"));
}

TEST_F(Python, AnUnknownVersionGetsNativeFramesAndANote) {
  const Report report = Trace({"--no-scan", "--min-size", "1000000"},
                              Command{"env"} + PythonOf("bullseye", "3.9") +
                                  Command{"-c", "import os; kept = bytearray(10**6); os._exit(0)"});
  EXPECT_THAT(report.out + report.err, HasSubstr("mlbpf does not know this version of Python"));
  EXPECT_THAT(report.json.dump(), HasSubstr("_PyEval_EvalFrameDefault"));
  for (const Json& site : report.json["processes"].back()["sites"])
    EXPECT_THAT(PythonFrames(site), testing::IsEmpty());
}

}  // namespace
}  // namespace mlbpf::test::python_test
