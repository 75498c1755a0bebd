#include "tests/support/explained.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <deque>
#include <iterator>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/clock.h"
#include "base/fd.h"
#include "tests/support/capture.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
#include "tests/support/servers.h"
#include "tests/support/sockets.h"
#include "tests/support/verdicts.h"

namespace mlbpf::test {

std::vector<Json> LossSites(const Json& process, const std::string& evidence) {
  std::vector<Json> sites;
  for (const Json& group :
       process.value("inventory", Json::object()).value("groups", Json::array())) {
    for (const Json& share : group.at("sites")) {
      if (evidence.empty() || share.at("evidence") == evidence)
        sites.push_back(process.at("sites").at(share.at("site").get<size_t>()));
    }
  }
  return sites;
}

std::set<std::string> AccusedFunctions(const Json& process, const std::string& evidence) {
  std::vector<Json> sites = LossSites(process, evidence);
  if (evidence != "likely") std::ranges::copy(LeakingSites(process), std::back_inserter(sites));
  std::set<std::string> functions;
  for (const Json& site : sites) functions.insert(Functions(site.at("stack")).at(0));
  return functions;
}

int64_t WalkedLoss(const Json& process) {
  int64_t bytes = 0;
  for (const Json& group :
       process.value("inventory", Json::object()).value("groups", Json::array())) {
    for (const char* verdict : {"definitely_lost", "indirectly_lost"}) {
      if (group.at("uncertain") == false)
        bytes += group.at("verdicts").at(verdict).at("bytes").get<int64_t>();
    }
  }
  return bytes;
}

LargeServer::LargeServer(int heap_mib, int large_every_ms, int small_every_ms)
    : Child({Program("budget/large_server"), std::to_string(heap_mib),
             std::to_string(large_every_ms), std::to_string(small_every_ms)}) {
  AwaitOutput("started");
}

int64_t LargeServer::LostBefore(const Json& inventory) const {
  absl::Time began;
  if (!absl::ParseTime(absl::RFC3339_full, inventory.at("time").get<std::string>(), &began,
                       nullptr))
    throw std::runtime_error("bad time");
  std::istringstream log(out());
  int64_t lost = 0;
  for (std::string line; std::getline(log, line);) {
    double time = 0;
    long bytes = 0;
    if (sscanf(line.c_str(), "lost %lf %ld", &time, &bytes) == 2 &&
        absl::UnixEpoch() + absl::Seconds(time) <= began)
      lost = bytes;
  }
  return lost;
}

FillingRedis::FillingRedis(bool with_leak)
    : redis_({"--loadmodule", Program("allocators/libleaky_module.so")}),
      connection_(ConnectTo(redis_.socket())) {
  filler_ = std::jthread([this, with_leak](const std::stop_token& stop) {
    const std::string value(300, 'v');
    for (int64_t key = 0; !stop.stop_requested(); usleep(10'000)) {
      std::string commands = with_leak ? "LEAKY.LOSE\r\nLEAKY.LOSE\r\n" : "PING\r\nPING\r\n";
      for (int i = 0; i < 200; ++i)
        absl::StrAppend(&commands, "SET key:", key++, " ", value, "\r\n");
      if (!WriteAll(connection_.get(), commands).ok()) return;
      char answers[4096];
      for (int64_t lines = 0; lines < 202;) {
        const ssize_t size = read(connection_.get(), answers, sizeof answers);
        if (size <= 0) return;
        lines += std::count(answers, answers + size, '\n');
      }
    }
  });
}

void RunTwins(int first_seed, int count, TwinsResult& result) {
  std::deque<Child> programs;
  std::deque<Attachment> attachments;
  for (int seed = first_seed; seed < first_seed + count; ++seed) {
    // One in four has a heap that is small enough for proving windows.
    Child& program = programs.emplace_back(
        Command{Program("budget/twins"), std::to_string(seed), seed % 4 == 3 ? "0" : "208"});
    program.AwaitOutput("started");
    attachments.emplace_back(program, Command{"--budget", "2%", "--duration", "45s"});
  }
  for (int seed = first_seed; Attachment & attachment : attachments) {
    const Json process = attachment.Wait().process();
    std::set<std::string> likely = AccusedFunctions(process, "likely");
    std::set<std::string> proven = AccusedFunctions(process, "proven");
    const bool is_likely = likely.erase("leaking") != 0;
    const bool is_proven = proven.erase("leaking") != 0;
    ++result.runs;
    result.named += is_likely || is_proven;
    result.likely += is_likely;
    if (!likely.empty()) result.falsely_likely.push_back(seed);
    if (!proven.empty()) result.falsely_proven.push_back(seed);
    ++seed;
  }
}

std::vector<std::string> WarningsBesideHealthyPrograms(int seconds, int leaked_per_second) {
  const TempDir scratch;
  // Under the journal, each line starts with its priority.
  Child service(
      Command{"sh", "-c", "JOURNAL_STREAM=$(stat -L -c %d:%i /proc/$$/fd/2) exec \"$@\"", "sh"} +
      ServiceIn(scratch) + ExcludeThisProgram() +
      Command{"--interval", seconds < 600 ? "3s" : "1m"});
  service.AwaitOutput("Watching every process");
  const Nginx nginx;
  const Postgres postgres;
  const Redis cache({"--maxmemory", "48mb", "--maxmemory-policy", "allkeys-lru"});
  const Child java({"java", "-Xmx64m", SourcePath("tests/programs/proofs/Busy.java")});
  std::optional<Child> leak;
  if (leaked_per_second > 0)
    leak.emplace(Command{Program("budget/slow_leak"), std::to_string(leaked_per_second)});

  // The loads take turns, so that they leave the machine some time.
  const std::vector<Command> loads = {
      nginx.Load(),
      postgres.Load(),
      cache.Load({"-l", "-t", "set,get", "-n", "100000", "-r", "10000000", "-d", "200"}),
      {"g++", "-std=c++20", "-O2", "-g", "-shared", "-fPIC", "-I" + SourcePath("tests/programs"),
       SourcePath("tests/programs/inspect/holders.cc"), "-o", scratch / "built.so"}};
  const double end = MonotonicSeconds() + seconds;
  for (size_t turn = 0; MonotonicSeconds() < end; ++turn) {
    Child load(loads[turn % loads.size()]);
    if (turn % loads.size() != loads.size() - 1) {
      sleep(3);
    } else if (const Outcome build = load.Wait(); build.status != 0) {
      throw std::runtime_error(build.err);
    }
  }
  service.Signal(SIGTERM);
  std::vector<std::string> warnings;
  const std::string log = service.Wait().err;
  for (const absl::string_view line : absl::StrSplit(log, '\n')) {
    // The other lines of an entry are indented.
    if (line.size() > 3 && line[0] == '<' && line[1] <= '4' && line[3] != ' ')
      warnings.emplace_back(line);
  }
  return warnings;
}

}  // namespace mlbpf::test
