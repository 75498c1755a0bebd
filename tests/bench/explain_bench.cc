// How soon, how well and at what cost the service explains large, busy processes.
//
// usage: explain_bench [server|heaps|redis|twins|quiet]...
#include <unistd.h>

#include <algorithm>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/clock.h"
#include "tests/bench/verdict.h"
#include "tests/support/capture.h"
#include "tests/support/explained.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/usage.h"
#include "tests/support/watched.h"

namespace mlbpf::test {
namespace {

constexpr double kDeadline = 150;

struct Times {
  double to_amount = 0;  // Both are 0 until it is known.
  double to_lines = 0;
};

// It is watched for kDeadline, or until both lines are named if that takes longer.
Times MeasureServer(int mib, double patience, Targets& targets) {
  printf("A server with a heap of %d MiB\n", mib);
  Watched watched({"--interval", "15s"});
  const double start = MonotonicSeconds();
  const auto elapsed = [&] { return MonotonicSeconds() - start; };
  LargeServer server(mib, /*large_every_ms=*/10'000, /*small_every_ms=*/100);
  Times times;
  while (elapsed() < (times.to_lines == 0 ? patience : kDeadline)) {
    sleep(1);
    const std::string log = watched.service().mlbpf().err();
    if (times.to_amount == 0 && log.find("MiB lost") != log.npos) times.to_amount = elapsed();
    if (times.to_lines == 0 && log.find("lose_large") != log.npos &&
        log.find("lose_small") != log.npos)
      times.to_lines = elapsed();
  }
  const double own = Usage(watched.service().mlbpf().pid()).cpu_seconds;
  const double allowed = 0.02 * std::thread::hardware_concurrency() * elapsed();
  const Json process = watched.Now(server.pid());
  const double found = static_cast<double>(WalkedLoss(process)) /
                       static_cast<double>(server.LostBefore(process.at("inventory")));
  const std::string out = server.Wait().out;
  double share = 1;
  double rate = 0;
  sscanf(out.c_str() + out.rfind("share"), "share %lf rate %lf", &share, &rate);

  const std::set<std::string> accused = AccusedFunctions(process);
  targets.Check(accused == std::set<std::string>{"lose_large", "lose_small"} && times.to_lines > 0,
                absl::StrFormat("the amount after %.0f s, and the lines after %.0f s: %s",
                                times.to_amount, times.to_lines, absl::StrJoin(accused, ", ")));
  targets.Check(found >= 0.8,
                absl::StrFormat("%.0f%% of what was lost when the last walk began", 100 * found));
  targets.Check(
      share <= 0.02 && rate >= 300'000,
      absl::StrFormat("%.2f%% of its time by its own clock, and %.2f%% by mlbpf's count, at %.0f "
                      "allocations a second",
                      100 * share, 100 * process["overhead"]["share"].get<double>(), rate));
  const double first_walks = Json::parse(
      watched.service().Ask({"status", "--json", "-"}).out)["budget"]["first_walk_seconds"];
  targets.Check(own - first_walks <= allowed,
                absl::StrFormat(
                    "mlbpf took %.1f s, and the first walks %.1f s; the machine's budget is %.1f s",
                    own, first_walks, allowed));
  return times;
}

void MeasureHeaps(bool all_sizes, Targets& targets) {
  constexpr int kUsualMiB = 2048;
  const Times usual = MeasureServer(kUsualMiB, kDeadline, targets);
  if (!all_sizes) return;
  // With mlbpf's own memory, that is a quarter of the machine's.
  const auto most_mib = static_cast<int>(sysconf(_SC_PHYS_PAGES) / 256 * 2 / 9);
  const Times small = MeasureServer(64, kDeadline, targets);
  const Times large = MeasureServer(most_mib, 4 * kDeadline, targets);
  const auto grows_slower = [](Times one, Times other, double factor) {
    return other.to_amount <= factor * one.to_amount && other.to_lines <= factor * one.to_lines;
  };
  targets.Check(grows_slower(small, usual, kUsualMiB / 64.0) &&
                    grows_slower(usual, large, 1.0 * most_mib / kUsualMiB),
                "the times grow no faster than the heap");
}

void MeasureRedis(bool with_leak, Targets& targets) {
  printf("Redis, filling its keys for 90 s %s\n", with_leak ? "beside a leak" : "without a leak");
  Watched watched({"--interval", "15s"});
  const FillingRedis redis(with_leak);
  sleep(90);
  const Json process = watched.Now(redis.pid());
  const Json& holder = process.at("inventory").at("holders").at(0);
  const double grown = process["inventory"].at("breakdown").at("grown_bytes");
  const double share = holder.at("grown_bytes").get<double>() / grown;
  targets.Check(
      share >= 0.9 && !holder["sites"].empty(),
      absl::StrFormat("%.1f%% of %.0f MiB under %s, with %d lines", 100 * share, grown / (1 << 20),
                      holder["root"].get<std::string>(), holder["sites"].size()));
  const std::vector<Json> sites = LossSites(process);
  const auto is_planted = [](const Json& site) {
    return std::ranges::count(Functions(site["stack"]), "lose_block") > 0;
  };
  targets.Check(with_leak ? !sites.empty() && std::ranges::all_of(sites, is_planted)
                          : WalkedLoss(process) == 0 && AccusedFunctions(process).empty(),
                absl::StrFormat("%d bytes lost, at %d sites", WalkedLoss(process), sites.size()));
}

void MeasureTwins(Targets& targets) {
  constexpr int kRuns = 200;
  constexpr int kAtOnce = 10;
  printf("%d seeded runs with a leak and healthy twins\n", kRuns);
  TwinsResult result;
  for (int seed = 0; seed < kRuns; seed += kAtOnce) RunTwins(seed, kAtOnce, result);
  targets.Check(
      result.named > kRuns / 2,
      absl::StrFormat("the leak was named in %d, and likely in %d", result.named, result.likely));
  targets.Check(
      result.falsely_likely.size() <= kRuns / 100,
      absl::StrFormat("a healthy site was likely in %d (%s)", result.falsely_likely.size(),
                      absl::StrJoin(result.falsely_likely, " ")));
  targets.Check(result.falsely_proven.empty(),
                absl::StrFormat("and proven in %d (%s)", result.falsely_proven.size(),
                                absl::StrJoin(result.falsely_proven, " ")));
}

void MeasureQuiet(Targets& targets) {
  printf(
      "An hour beside nginx, PostgreSQL, a bounded cache, a JVM, a build and a leak of 2 KB a "
      "second\n");
  const std::vector<std::string> warnings =
      WarningsBesideHealthyPrograms(/*seconds=*/3600, /*leaked_per_second=*/2000);
  for (const std::string& warning : warnings) printf("    %s\n", warning.c_str());
  targets.Check(warnings.size() == 1 && warnings[0].find("slow_leak") != std::string::npos,
                absl::StrFormat("%d warnings", warnings.size()));
}

}  // namespace
}  // namespace mlbpf::test

int main(int argc, char** argv) {
  namespace test = mlbpf::test;
  test::EnterOwnPidNamespace(argv);
  std::set<std::string> parts(argv + 1, argv + argc);
  if (parts.empty()) parts = {"heaps", "redis", "twins", "quiet"};
  test::Targets targets;
  if (parts.contains("server") || parts.contains("heaps"))
    test::MeasureHeaps(parts.contains("heaps"), targets);
  for (const bool with_leak : {false, true}) {
    if (parts.contains("redis")) test::MeasureRedis(with_leak, targets);
  }
  if (parts.contains("twins")) test::MeasureTwins(targets);
  if (parts.contains("quiet")) test::MeasureQuiet(targets);
  return targets.status();
}
