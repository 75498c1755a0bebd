// How soon the service names a leak in a loop of a million allocations a second, and at what cost.
//
// usage: budget_bench [HEAP_MIB...]

#include <unistd.h>

#include <set>
#include <string>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "tests/bench/verdict.h"
#include "tests/support/explained.h"
#include "tests/support/pid_namespace.h"

namespace mlbpf::test {
namespace {

constexpr int kJudgedMiB = 64;
constexpr double kDeadline = 30;
constexpr double kPatience = 300;

void Measure(int mib, Targets& targets) {
  printf("A hot loop on a heap of %d MiB\n", mib);
  Child loop({Program("budget/hot_loop"), std::to_string(mib)});
  loop.AwaitOutput("started");
  const double start = MonotonicSeconds();
  Attachment service(Attachment::AllPids{}, {"--include", "name:hot_loop"});
  const auto elapsed = [&] { return MonotonicSeconds() - start; };
  while (service.mlbpf().err().find("leak (hot_loop.c") == std::string::npos &&
         elapsed() < kPatience) {
    usleep(50'000);
  }
  const double detection = elapsed();
  while (elapsed() < kDeadline) usleep(50'000);
  const Json process = service.Stop().process("hot_loop");
  double share = 1;
  double rate = 0;
  sscanf(loop.Wait().out.c_str(), "started\nshare %lf rate %lf", &share, &rate);

  const std::set<std::string> leaks = AccusedFunctions(process);
  targets.Check(detection < (mib == kJudgedMiB ? kDeadline : kPatience),
                absl::StrFormat("named after %.1f s", detection));
  targets.Check(leaks == std::set<std::string>{"leak"},
                absl::StrFormat("%d sites blamed, in %d windows", leaks.size(),
                                process["overhead"]["windows"].get<int>()));
  targets.Check(
      share <= 0.02,
      absl::StrFormat("%.2f%% of its time by its own clock, %.2f%% by mlbpf's count, at "
                      "%.0f allocations a second",
                      100 * share, 100 * process["overhead"]["share"].get<double>(), rate));
}

}  // namespace
}  // namespace mlbpf::test

int main(int argc, char** argv) {
  mlbpf::test::EnterOwnPidNamespace(argv);
  mlbpf::test::Targets targets;
  for (int i = 1; i < argc; ++i) mlbpf::test::Measure(std::stoi(argv[i]), targets);
  if (argc == 1) {
    for (const int mib : {64, 1024}) mlbpf::test::Measure(mib, targets);
  }
  return targets.status();
}
