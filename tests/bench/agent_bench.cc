// The size of each agent, and the memory of the one for arm64 on an emulated board, while it
// watches 30 processes with 50,000 live blocks. That is all that the board's kernel charges to the
// agent's cgroup, and the agent's file counted whole.
//
// usage: agent_bench [SECONDS]

#include <filesystem>

#include "absl/strings/str_format.h"
#include "tests/bench/verdict.h"
#include "tests/support/boards.h"
#include "tests/support/histories.h"

namespace mlbpf::test {
namespace {

constexpr double kMiB = 1 << 20;

double AgentMiB(const std::string& architecture) {
  return std::filesystem::file_size(BuildPath(architecture + "/mlbpf-agent")) / kMiB;
}

void StartWatching(Board& board) {
  for (const char* line :
       {"mount -t cgroup2 none /sys/fs/cgroup && cd /sys/fs/cgroup",
        "echo +memory >cgroup.subtree_control && mkdir agent && mkfifo /tmp/steps",
        "/holders <>/tmp/steps >/tmp/said & holders=$!",
        "until grep -qs step /tmp/said; do sleep 1; done",
        "options='--interval 5s -o /tmp/capture'",
        "(echo 0 >agent/cgroup.procs; exec mlbpf-agent attach $holders $options) >/tmp/log 2>&1 &",
        "until grep -qs Tracing /tmp/log; do sleep 1; done", "echo >/tmp/steps"}) {
    const Outcome outcome = board.Run(line);
    if (outcome.status != 0) throw std::runtime_error(absl::StrCat(line, ": ", outcome.out));
  }
}

void MeasureMemory(int seconds, Targets& targets) {
  const TempDir scratch;
  std::filesystem::create_directory(scratch / "overlay");
  Compile({"aarch64-linux-gnu-gcc"}, "boards/holders.c", scratch / "overlay/holders");
  Board board({"arm64", BuildPath(""), scratch / "overlay"});
  StartWatching(board);
  for (int waited = 0; waited < 900; waited += 5) {
    if (std::stoi(board.Run("sleep 5; grep -c holding /tmp/said").out) == 30) break;
  }
  std::vector<double> mib;
  for (int second = 0; second < seconds; ++second) {
    mib.push_back(AgentMiB("arm64") +
                  std::stod(board.Run("sleep 1; cat agent/memory.current").out) / kMiB);
  }
  const double peak = AgentMiB("arm64") + std::stod(board.Run("cat agent/memory.peak").out) / kMiB;

  board.Run("cp /tmp/capture /tmp/copy");
  board.Fetch("/tmp/copy", scratch / "capture");
  int64_t blocks = 0;
  int64_t dropped = 0;
  const Json report = JsonOf({"report", scratch / "capture"});
  for (const Json& process : report["processes"]) {
    blocks += process["totals"]["live_blocks"].get<int64_t>();
    dropped += process["dropped_events"].get<int64_t>();
  }
  targets.Check(blocks >= 49'900 && dropped == 0,
                absl::StrFormat("%d live blocks, %d dropped", blocks, dropped));
  const auto half = mib.begin() + seconds / 2;
  const double early = *std::max_element(mib.begin(), half);
  const double late = *std::max_element(half, mib.end());
  targets.Check(peak < 16, absl::StrFormat("%.1f MiB at the peak (under 16)", peak));
  targets.Check(late < early * 1.02,
                absl::StrFormat("at most %.1f MiB in the first half, and %.1f in the second (flat)",
                                early, late));
}

}  // namespace
}  // namespace mlbpf::test

int main(int argc, char** argv) try {
  namespace test = mlbpf::test;
  test::Targets targets;
  for (const std::string board : {"mipsel", "mips64el", "arm64"}) {
    const double mib = test::AgentMiB(board);
    targets.Check(mib < 8, absl::StrFormat("the agent for %s is %.1f MiB", board, mib));
  }
  test::MeasureMemory(argc > 1 ? std::stoi(argv[1]) : 300, targets);
  return targets.status();
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
