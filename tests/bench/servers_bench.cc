// nginx and Redis under load, in turns with and without the service.

#include <unistd.h>

#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "tests/bench/verdict.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/servers.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test {
namespace {

constexpr int kPairs = 5;
constexpr double kStudentT = 2.776;  // For 95% and four degrees of freedom.

struct Tally {
  double worst_share = 0;
  int64_t windows = 0;
  std::vector<std::string> blamed;

  void Add(const Report& report, const std::string& command) {
    for (const Json& process : report.json["processes"]) {
      if (process["command"] != command) continue;
      worst_share = std::max(worst_share, process["overhead"]["share"].get<double>());
      windows += process["overhead"]["windows"].get<int64_t>();
      for (const Json& site : LeakingSites(process)) {
        blamed.push_back(Json(Functions(site["stack"])).dump());
      }
      for (const Json& error : process["errors"]) blamed.push_back(error.dump());
    }
  }
};

Attachment Watch(const std::string& command) {
  return Attachment(Attachment::AllPids{}, {"--include", "name:" + command});
}

Tally InTurns(const std::string& command, int seconds, const std::function<int64_t()>& served,
              Targets& targets) {
  const auto throughput = [&] {
    const double start = MonotonicSeconds();
    const int64_t before = served();
    sleep(seconds);
    return static_cast<double>(served() - before) / (MonotonicSeconds() - start);
  };
  Tally tally;
  double alone = 0;
  std::vector<double> ratios;
  for (int pair = 0; pair < kPairs; ++pair) {
    const double without = throughput();
    alone += without / kPairs;
    Attachment service = Watch(command);
    ratios.push_back(throughput() / without);
    tally.Add(service.Stop(), command);
  }
  const double mean = std::accumulate(ratios.begin(), ratios.end(), 0.0) / kPairs;
  double squares = 0;
  for (const double ratio : ratios) squares += (ratio - mean) * (ratio - mean);
  printf("%s: %.0f requests a second alone, %.1f%% +- %.1f%% of that with the service\n",
         command.c_str(), alone, 100 * mean,
         100 * kStudentT * std::sqrt(squares / (kPairs - 1) / kPairs));
  targets.Check(tally.worst_share <= 0.02,
                absl::StrFormat("traps took at most %.2f%% of a turn", 100 * tally.worst_share));
  targets.Check(tally.blamed.empty(), absl::StrFormat("%d sites blamed", tally.blamed.size()));
  for (const std::string& site : tally.blamed) printf("    %s\n", site.c_str());
  return tally;
}

void MeasureNginx(Targets& targets) {
  const Nginx nginx(/*workers=*/1);
  const Child load(nginx.Load());
  InTurns(
      "nginx", 8, [&] { return nginx.Requests(); }, targets);
}

void MeasureRedis(Targets& targets) {
  const Redis redis({"--loadmodule", Program("allocators/libleaky_module.so")});
  const Child load(redis.Load({"-t", "set", "-n", "2000000000", "-r", "20000", "-c", "8"}));
  const Child growth(
      redis.Client({"-r", "-1", "-i", "0.002", "EVAL",
                    "redis.call('SET', 'new:' .. redis.call('INCR', 'n'), 'value')", "0"}));
  const auto served = [&] {
    const std::string info = redis.Call({"INFO", "stats"});
    return std::stoll(info.substr(info.find(':', info.find("total_commands_processed")) + 1));
  };
  const Tally tally = InTurns("redis-server", 18, served, targets);
  targets.Check(tally.windows >= 10, absl::StrFormat("%d windows", tally.windows));

  Attachment service = Watch("redis-server");
  sleep(3);
  const Child leak(redis.Client({"-r", "-1", "-i", "0.005", "LEAKY.LOSE"}));
  const double start = MonotonicSeconds();
  service.mlbpf().AwaitOutput("LEAK");
  const double seconds = MonotonicSeconds() - start;
  Tally planted;
  planted.Add(service.Stop(), "redis-server");
  targets.Check(
      planted.blamed.size() == 1 && planted.blamed[0].find("lose_block") != std::string::npos,
      absl::StrFormat("a planted leak, and nothing else, was named after %.1f s", seconds));
}

}  // namespace
}  // namespace mlbpf::test

int main(int, char** argv) {
  mlbpf::test::EnterOwnPidNamespace(argv);
  mlbpf::test::Targets targets;
  mlbpf::test::MeasureNginx(targets);
  mlbpf::test::MeasureRedis(targets);
  return targets.status();
}
