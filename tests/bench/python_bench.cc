// Whether the budget holds for a busy Python server, whose frames make each probe dearer.
#include <unistd.h>

#include <string>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "tests/bench/verdict.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/runtimes.h"
#include "tests/support/watched.h"

int main(int, char** argv) {
  namespace test = mlbpf::test;
  constexpr int kSeconds = 90;
  test::EnterOwnPidNamespace(argv);
  test::Watched watched({"--interval", "5s"});
  test::Child server(
      {"/usr/bin/python3", test::RuntimeSource("busy_server.py"), std::to_string(kSeconds)});
  const double start = mlbpf::MonotonicSeconds();
  double named = 0;
  for (; server.out().find("share") == std::string::npos; sleep(1)) {
    if (named == 0 &&
        watched.service().mlbpf().err().find("lose_receipt (busy_server.py") != std::string::npos)
      named = mlbpf::MonotonicSeconds() - start;
  }
  const double share = std::stod(server.out().substr(server.out().rfind(' ')));
  test::Targets targets;
  targets.Check(named > 0, absl::StrFormat("the line after %.0f s", named));
  targets.Check(
      share <= 0.02,
      absl::StrFormat("%.2f%% of its time in the kernel, and %.2f%% by mlbpf's count", 100 * share,
                      100 * watched.Now(server.pid())["overhead"]["share"].get<double>()));
  return targets.status();
}
