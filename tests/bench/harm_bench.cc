// What the service costs forked workers, and what very large processes cost the service.

#include <algorithm>
#include <cmath>
#include <sstream>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "tests/bench/verdict.h"
#include "tests/support/forking_parent.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"
#include "tests/support/watched.h"

namespace mlbpf::test {
namespace {

// In milliseconds. The parent is quiet between jobs.
double MedianJob(ForkingParent& parent) {
  constexpr int kJobs = 11;
  const size_t before = parent.out().size();
  for (int job = 0; job < kJobs; ++job) {
    sleep(1);
    parent.RunJob();
  }
  std::istringstream lines(parent.out().substr(before));
  std::vector<double> times;
  std::string rest;
  for (double microseconds = 0; lines >> microseconds >> rest >> rest;) {
    times.push_back(microseconds / 1000);
  }
  std::ranges::sort(times);
  return times.at(kJobs / 2);
}

void TimeWorkers(const Command& options, const std::string& title, Targets& targets) {
  ForkingParent parent;
  const double alone = MedianJob(parent);
  Watched watched(options);
  watched.Until(parent.pid(), "since-attach");
  const double beside = MedianJob(parent);
  targets.Check(beside <= 1.2 * alone + 10,
                absl::StrFormat("the median worker takes %.1f ms alone, and %.1f ms under %s",
                                alone, beside, title));
}

void TimeSnapshots(Targets& targets) {
  constexpr int kSeconds = 30;
  const TempDir directory;
  Child sanitized(
      {Compile({"gcc", "-fsanitize=address"}, "untidy/large_heap.c", directory / "sanitized"),
       "1"});
  Child sparse({Program("untidy/large_heap"), "1", "16"});
  Child fragmented({Program("untidy/large_heap"), "1", "1", "60000"});
  for (Child* target : {&sanitized, &sparse, &fragmented}) target->AwaitStep();
  Watched watched({"--interval", "1s"});
  for (Child* target : {&sanitized, &sparse, &fragmented})
    watched.Until(target->pid(), "since-attach");

  const auto newest = [&] {
    return Json::parse(watched.service().Ask({"status", "--json", "-"}).out)["latest"]["snapshot"]
        .get<int>();
  };
  // The count starts and ends as a snapshot of the interval is saved.
  const auto await_next = [&] {
    const int before = newest();
    Await("a snapshot", [&] { return newest() > before; });
    return before + 1;
  };
  const int first = await_next();
  const double start = MonotonicSeconds();
  double slowest = 0;
  int asked = 0;
  for (; MonotonicSeconds() - start < kSeconds; ++asked) {
    slowest = std::max(slowest, watched.service().Ask({"snapshot"}).seconds);
    usleep(2'300'000);
  }
  const int taken = await_next() - first - asked;
  const int due = static_cast<int>(std::lround(MonotonicSeconds() - start));
  targets.Check(
      slowest <= 2,
      absl::StrFormat("beside AddressSanitizer, 16 TiB and 60,000 mappings, the slowest of "
                      "%d snapshots is answered in %.2f s",
                      asked, slowest));
  targets.Check(taken >= due,
                absl::StrFormat("%d of %d intervals have their snapshot", taken, due));
}

}  // namespace
}  // namespace mlbpf::test

int main(int, char** argv) {
  namespace test = mlbpf::test;
  test::EnterOwnPidNamespace(argv);
  test::Targets targets;
  test::TimeWorkers({}, "the service", targets);
  test::TimeWorkers({"--uprobes", "perf"}, "the service with perf uprobes", targets);
  test::TimeSnapshots(targets);
  return targets.status();
}
