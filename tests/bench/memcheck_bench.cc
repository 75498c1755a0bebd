// The test suites of four projects from Debian's sources, under mlbpf-memcheck and under valgrind:
// their definite leaks, their statuses and their times. Then many runs at once.
//
// usage: memcheck_bench

#include <cstdio>
#include <filesystem>
#include <memory>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "tests/bench/verdict.h"
#include "tests/support/capture.h"
#include "tests/support/memcheck.h"
#include "tests/support/servers.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test {
namespace {

struct Project {
  const char* name;
  const char* package;
  const char* build;  // A script, which runs in a copy of the source.
  // A script that puts $WRAPPER before each test. If it is null, CTest lists the tests.
  const char* tests;
  double least_speedup;
  bool must_leak = false;
};

constexpr char kBuildWithCmake[] =
    "cmake -B out -DCMAKE_BUILD_TYPE=RelWithDebInfo -DENABLE_CJSON_UTILS=ON "
    "-DENABLE_CUSTOM_COMPILER_FLAGS=OFF -DJANSSON_BUILD_DOCS=OFF -DJANSSON_EXAMPLES=OFF && "
    "cmake --build out --parallel 2";

struct SuiteRun {
  double seconds = 0;
  std::vector<int> statuses;
  std::multiset<std::string> leaks;
  int processes = 0;
};

std::vector<Command> TestsOf(const Project& project, const std::string& root,
                             const Command& wrapper) {
  if (project.tests != nullptr)
    return {
        {"env", "-C", root, "WRAPPER=" + absl::StrJoin(wrapper, " "), "sh", "-c", project.tests}};
  const Json listed =
      Json::parse(Execute({"ctest", "--test-dir", root + "/out", "--show-only=json-v1"}).out);
  std::vector<Command> tests;
  for (const Json& test : listed["tests"]) {
    for (const Json& property : test["properties"]) {
      if (property["name"] == "WORKING_DIRECTORY")
        tests.push_back(Command{"env", "-C", property["value"]} + wrapper +
                        test["command"].get<Command>());
    }
  }
  return tests;
}

SuiteRun RunSuite(const Project& project, const std::string& root, const std::string& tool) {
  const TempDir logs;
  const Command wrapper = {tool, "-q", "--leak-check=full", "--log-file=" + logs / "%p"};
  SuiteRun run;
  for (const Command& test : TestsOf(project, root, tool.empty() ? Command() : wrapper)) {
    const Outcome outcome = Execute(test);
    run.seconds += outcome.seconds;
    run.statuses.push_back(outcome.status);
  }
  for (const auto& log : std::filesystem::directory_iterator(logs.path())) {
    run.leaks.merge(LinesLike(ReadFile(log.path()).value(), "are definitely lost"));
    ++run.processes;
  }
  return run;
}

void Compare(const Project& project, const std::string& sources, Targets& targets) {
  const TempDir folder;
  const std::string root = folder / "source";
  RunTool({"cp", "-r", sources + "/" + project.package, root});
  RunTool({"env", "-C", root, "sh", "-c", project.build});
  const SuiteRun alone = RunSuite(project, root, "");
  const SuiteRun ours = RunSuite(project, root, Memcheck());
  const SuiteRun theirs = RunSuite(project, root, "valgrind");
  printf("%s, %d processes: %.1f s alone, %.1f s under mlbpf-memcheck, %.1f s under valgrind\n",
         project.name, ours.processes, alone.seconds, ours.seconds, theirs.seconds);
  targets.Check(ours.statuses == theirs.statuses && ours.processes == theirs.processes &&
                    std::ranges::count(ours.statuses, 0) > 0,
                absl::StrFormat("the same statuses, of which %d are not 0",
                                std::ssize(ours.statuses) - std::ranges::count(ours.statuses, 0)));
  targets.Check(ours.leaks == theirs.leaks && !(project.must_leak && ours.leaks.empty()),
                absl::StrFormat("%d records of definite leaks, and the same %d from valgrind",
                                ours.leaks.size(), theirs.leaks.size()));
  std::vector<std::string> differences;
  std::ranges::set_symmetric_difference(ours.leaks, theirs.leaks, std::back_inserter(differences));
  for (const std::string& leak : differences) {
    printf("    only from %s: %s\n",
           ours.leaks.count(leak) > theirs.leaks.count(leak) ? "mlbpf" : "valgrind", leak.c_str());
  }
  targets.Check(theirs.seconds >= project.least_speedup * ours.seconds,
                absl::StrFormat("%.1f times as fast as valgrind (at least %g)",
                                theirs.seconds / ours.seconds, project.least_speedup));
}

// The time for all, and the largest resident size of one.
std::pair<double, int64_t> RunAtOnce(const std::string& tool, int count) {
  const uint64_t start = MonotonicNanos();
  std::vector<std::unique_ptr<Child>> runs;
  for (int i = 0; i < count; ++i) {
    runs.push_back(std::make_unique<Child>(
        Command{tool, "--leak-check=full", Program("memcheck/suite"), "leak"}));
  }
  int64_t peak = 0;
  for (const auto& run : runs) peak = std::max(peak, run->Wait().peak_rss_bytes);
  return {static_cast<double>(MonotonicNanos() - start) / 1e9, peak};
}

int Main() {
  // The projects as they are hardly leak, so one is also given a fault: it frees no object's keys.
  const std::string with_fault =
      std::string("sed -i 's/global_hooks.deallocate(item->string);//' cJSON.c && ") +
      kBuildWithCmake;
  // The two iterations and the million bytes are those of the projects' own scripts.
  const Project projects[] = {
      {"libsecp256k1", "libsecp256k1",
       "gcc -O2 -g -DECMULT_WINDOW_SIZE=15 -DECMULT_GEN_PREC_BITS=4 src/tests.c "
       "src/precomputed_*.c -o tests",
       "SECP256K1_TEST_ITERS=2 $WRAPPER ./tests", 3},
      {"libdeflate", "libdeflate",
       "make -j2 CFLAGS=-g test_programs && "
       "for i in 1 2 3; do cat lib/*.[ch] programs/*.c; done | head -c 1000000 >data",
       "TESTDATA=data sh scripts/exec_tests.sh", 1},
      {"Jansson", "jansson", kBuildWithCmake, nullptr, 1},
      {"cJSON", "cjson", kBuildWithCmake, nullptr, 1},
      {"cJSON with a fault", "cjson", with_fault.c_str(), nullptr, 1, /*must_leak=*/true}};
  const std::string sources = UnpackedPackages(
      "suites", {"cjson", "jansson", "libdeflate", "libsecp256k1"}, "bookworm/source");
  Targets targets;
  for (const Project& project : projects) Compare(project, sources, targets);

  constexpr int kAtOnce = 16;
  const auto [our_seconds, our_bytes] = RunAtOnce(Memcheck(), kAtOnce);
  const auto [their_seconds, their_bytes] = RunAtOnce("valgrind", kAtOnce);
  printf("%d runs at once, each with %.0f MiB resident against valgrind's %.0f\n", kAtOnce,
         static_cast<double>(our_bytes) / (1 << 20), static_cast<double>(their_bytes) / (1 << 20));
  targets.Check(our_seconds <= their_seconds,
                absl::StrFormat("%.1f s against valgrind's %.1f s", our_seconds, their_seconds));
  return targets.status();
}

}  // namespace
}  // namespace mlbpf::test

int main() { return mlbpf::test::Main(); }
