// Each kind of size at its usual value and at ten times that, and what a small job costs.
//
// usage: scale_bench [ROW...]

#include <algorithm>
#include <filesystem>
#include <functional>

#include "absl/strings/str_format.h"
#include "tests/bench/verdict.h"
#include "tests/support/histories.h"
#include "tests/support/toolchain.h"
#include "tests/support/usage.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test {
namespace {

// Ten times the job may take this many times as long, which leaves room for caches.
constexpr double kMostTimes = 15;

// A whole `mlbpf run` with default options. It counts only if nothing is dropped, and the late leak
// is found.
Outcome RunScaled(const Command& launcher, const Command& arguments, size_t least_blocks = 1) {
  const TempDir scratch;
  const Outcome outcome = Execute(Command{Mlbpf(), "run", "-o", scratch / "history", "--"} +
                                  launcher + Command{Program("overhead/scaled")} + arguments);
  const Json summary = JsonOf({"history", scratch / "history"})["snapshots"].back();
  if (summary["dropped_events"] != 0 || summary["lost_bytes"] != 777 ||
      summary["live_blocks"] < least_blocks || outcome.err.find("lose_later") == ~0UL) {
    throw std::runtime_error("the capture is not whole: " + summary.dump());
  }
  return outcome;
}

void Row(const std::string& what, int usual, const std::function<Outcome(int)>& run,
         Targets& targets) {
  const Outcome small = run(usual);
  const Outcome large = run(10 * usual);
  targets.Check(large.seconds <= kMostTimes * small.seconds,
                absl::StrFormat("%d %s: %.2f s, %d MiB; ten times: %.2f s, %d MiB", usual, what,
                                small.seconds, small.peak_rss_bytes >> 20, large.seconds,
                                large.peak_rss_bytes >> 20));
}

Outcome Blocks(int count) {
  return RunScaled({}, {"blocks", absl::StrCat(count), absl::StrCat(count / 100)}, count);
}

Outcome Stacks(int count) {
  return RunScaled({}, {"blocks", absl::StrCat(count), absl::StrCat(count)}, count);
}

Outcome Threads(int count) { return RunScaled({}, {"threads", absl::StrCat(count)}, count); }

Outcome Processes(int count) {
  const TempDir libraries;
  std::filesystem::copy(kLibc, libraries.path());
  return RunScaled({"env", "LD_LIBRARY_PATH=" + libraries.path()},
                   {"processes", absl::StrCat(count)}, count);
}

Outcome Libraries(int count) {
  const TempDir folder;
  for (int i = 0; i < count; ++i) {
    std::filesystem::copy(Program("stacks/libplugin.so"), folder / absl::StrCat(i, ".so"));
  }
  return RunScaled({}, {"libraries", absl::StrCat(count), folder.path()}, count);
}

// The time is that of taking them, one after the other, and then listing them.
Outcome Snapshots(int count) {
  const TempDir scratch;
  Child target({Program("core/steady")});
  target.AwaitStep();
  Attachment attachment(target, {"-o", scratch / "history", "--no-scan"});
  for (int i = 0; i < count; ++i) attachment.CatchUp();
  Outcome outcome = attachment.Stop();
  outcome.seconds += RunMlbpf({"history", scratch / "history"}).seconds;
  return outcome;
}

void SmallJob(Targets& targets) {
  const TempDir cache;
  for (const char* when : {"with an empty cache", "from then on"}) {
    Child mlbpf({"env", "MLBPF_CACHE_DIR=" + cache.path(), Mlbpf(), "run", "--interval", "200ms",
                 "--", Program("core/steady")});
    mlbpf.AwaitStep();
    mlbpf.Step();
    sleep(2);
    const Usage usage(mlbpf.pid());
    targets.Check(usage.mib() < 64,
                  absl::StrFormat("a small job takes %.0f MiB %s, %.0f of them in maps (under 64)",
                                  usage.mib(), when, usage.maps_mib));
    mlbpf.Wait();
  }

  double ours = 1e9;
  double theirs = 1e9;
  for (int turn = 0; turn < 10; ++turn) {
    ours = std::min(ours, Execute({Mlbpf(), "run", "--", "true"}).seconds);
    theirs = std::min(theirs, Execute({"valgrind", "true"}).seconds);
  }
  targets.Check(ours <= theirs,
                absl::StrFormat("`true` takes %.2f s, and %.2f s under valgrind", ours, theirs));
}

}  // namespace
}  // namespace mlbpf::test

int main(int argc, char** argv) try {
  namespace test = mlbpf::test;
  const auto wanted = [&](const std::string& row) {
    return argc == 1 || std::count(argv + 1, argv + argc, row) > 0;
  };
  test::Targets targets;
  if (wanted("small")) test::SmallJob(targets);
  for (const auto& [what, usual, run] : {std::tuple("blocks", 1'000'000, &test::Blocks),
                                         {"stacks", 10'000, &test::Stacks},
                                         {"threads", 200, &test::Threads},
                                         {"processes", 20, &test::Processes},
                                         {"libraries", 50, &test::Libraries},
                                         {"snapshots", 100, &test::Snapshots}}) {
    if (wanted(what)) test::Row(what, usual, run, targets);
  }
  return targets.status();
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
