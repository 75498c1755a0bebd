// The service among 2,000 idle processes and 100 short ones a second, and what a trap costs when
// many processes are probed. All of them run on a private copy of libc.
//
// usage: crowd_bench [SECONDS]

#include <unistd.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "proc/activity.h"
#include "tests/bench/verdict.h"
#include "tests/support/capture.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"
#include "tests/support/usage.h"

namespace mlbpf::test {
namespace {

void MeasureTraps(const Command& private_libc) {
  constexpr int kPairs = 500'000;
  printf("The cost of a trap, three to a malloc and free\n");
  for (const int probed : {1, 20, 200}) {
    Child crowd(private_libc + Command{Program("budget/crowd"), std::to_string(probed - 1), "0"});
    crowd.AwaitOutput("started");
    Child churn(private_libc + Command{Program("overhead/churn")});
    churn.Send("0\n");
    churn.AwaitOutput("job-ready");
    Command pids = {std::to_string(churn.pid()), "--no-scan"};
    for (const pid_t pid : WithChildren(crowd.pid())) {
      if (pid != crowd.pid()) pids.push_back(std::to_string(pid));
    }
    Attachment attachment(pids);
    const uint64_t before = *ReadCpuTime(churn.pid());
    churn.Send(absl::StrCat(kPairs, "\n"));
    churn.AwaitOutput("job-done");
    printf("  %3d probed: %.2f us\n", probed, (*ReadCpuTime(churn.pid()) - before) / 3e3 / kPairs);
    attachment.Stop();
  }
}

void MeasureCrowd(const Command& private_libc, int seconds, Targets& targets) {
  printf("2,000 idle processes and 100 short ones a second, for %d s\n", seconds);
  fflush(stdout);
  Child crowd(private_libc + Command{Program("budget/crowd"), "2000", "100"});
  crowd.AwaitOutput("started");
  Attachment service(Attachment::AllPids{}, {"--include", "name:crowd"});
  const double start = MonotonicSeconds();
  // The first part shows what starting costs, and lets caches fill.
  sleep(seconds / 5 + 5);
  const Usage early(service.mlbpf().pid());
  const double settled = MonotonicSeconds();
  double most = early.mib();
  while (MonotonicSeconds() - start < seconds + 5) {
    sleep(1);
    most = std::max(most, Usage(service.mlbpf().pid()).mib());
  }
  const Usage late(service.mlbpf().pid());
  const double share = late.cpu_seconds / (MonotonicSeconds() - start);
  const size_t listed = service.Stop().json["processes"].size();
  targets.Check(listed >= 2000, absl::StrFormat("%d processes listed", listed));
  targets.Check(share < 0.02,
                absl::StrFormat(
                    "%.2f%% of one core, and %.2f%% once started", 100 * share,
                    100 * (late.cpu_seconds - early.cpu_seconds) / (MonotonicSeconds() - settled)));
  targets.Check(most < 150,
                absl::StrFormat("at most %.0f MiB, of which %.0f in maps", most, late.maps_mib));
  targets.Check(late.mib() < early.mib() * 1.05,
                absl::StrFormat("from %.1f MiB to %.1f MiB; the ELF reader from %.1f to %.1f",
                                early.mib(), late.mib(), early.reader_mib, late.reader_mib));
}

}  // namespace
}  // namespace mlbpf::test

int main(int argc, char** argv) {
  namespace test = mlbpf::test;
  test::EnterOwnPidNamespace(argv);
  const test::TempDir directory;
  std::filesystem::copy(test::kLibc, directory.path());
  const test::Command private_libc = {"env", "LD_LIBRARY_PATH=" + directory.path()};
  test::Targets targets;
  test::MeasureTraps(private_libc);
  test::MeasureCrowd(private_libc, argc > 1 ? std::stoi(argv[1]) : 600, targets);
  return targets.status();
}
