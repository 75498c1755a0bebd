// The memory of the agent, built for this machine, while it watches 30 processes with 50,000 live
// blocks. Its code is left out, and that of the largest agent for a board is counted whole.
//
// usage: agent_bench [SECONDS]

#include <filesystem>

#include "absl/strings/str_format.h"
#include "tests/bench/verdict.h"
#include "tests/support/histories.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/usage.h"

int main(int argc, char** argv) {
  namespace test = mlbpf::test;
  test::EnterOwnPidNamespace(argv);
  const int seconds = argc > 1 ? std::stoi(argv[1]) : 300;
  test::Targets targets;
  double code_mib = 0;
  for (const std::string board : {"mipsel", "mips64el", "arm64"}) {
    const double mib =
        std::filesystem::file_size(test::BuildPath(board + "/mlbpf-agent")) / test::Usage::kMiB;
    targets.Check(mib < 8, absl::StrFormat("the agent for %s is %.1f MiB", board, mib));
    code_mib = std::max(code_mib, mib);
  }

  const test::TempDir scratch;
  test::Child holders({test::Program("boards/holders")});
  holders.AwaitStep();
  test::Child agent({test::BuildPath("mlbpf-agent"), "attach", std::to_string(holders.pid()),
                     "--interval", "1s", "-o", scratch / "capture"});
  agent.AwaitOutput("Tracing");
  holders.Step();
  std::vector<double> mib;
  for (int second = 0; second < seconds; ++second) {
    sleep(1);
    auto status = *mlbpf::ReadCounters(mlbpf::ProcessDir(agent.pid()).Path("status"));
    mib.push_back(code_mib + status["RssAnon"] / test::Usage::kMiB +
                  test::Usage(agent.pid()).maps_mib);
  }
  int64_t blocks = 0;
  int64_t dropped = 0;
  const test::Json report = test::JsonOf({"report", scratch / "capture"});
  for (const test::Json& process : report["processes"]) {
    blocks += process["totals"]["live_blocks"].get<int64_t>();
    dropped += process["dropped_events"].get<int64_t>();
  }
  targets.Check(blocks >= 49'900 && dropped == 0,
                absl::StrFormat("%d live blocks, %d dropped", blocks, dropped));
  const auto half = mib.begin() + seconds / 2;
  const double early = *std::max_element(mib.begin(), half);
  const double late = *std::max_element(half, mib.end());
  targets.Check(std::max(early, late) < 16 && late < early * 1.02,
                absl::StrFormat("at most %.1f MiB in the first half, and %.1f in the second "
                                "(under 16, and flat)",
                                early, late));
  return targets.status();
}
