// Experiments on what a budget explains. The tests run them small, and `./dev bench explain` large.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "base/fd.h"
#include "tests/support/capture.h"
#include "tests/support/child.h"
#include "tests/support/servers.h"

namespace mlbpf::test {

// The sites that the process's groups name for their losses, with that evidence or with any.
std::vector<Json> LossSites(const Json& process, const std::string& evidence = "");
// The innermost function of each, and of each site with lost blocks of its own.
std::set<std::string> AccusedFunctions(const Json& process, const std::string& evidence = "");
// What its groups have lost for certain.
int64_t WalkedLoss(const Json& process);

// tests/programs/budget/large_server.c, once it is serving.
class LargeServer : public Child {
 public:
  LargeServer(int heap_mib, int large_every_ms, int small_every_ms);

  // By its own log, when the walk of this inventory began.
  int64_t LostBefore(const Json& inventory) const;
};

// Redis, which gains 400 bytes for each of 20,000 keys a second. With a leak, one of its modules
// also loses about 200 blocks a second.
class FillingRedis {
 public:
  explicit FillingRedis(bool with_leak);

  pid_t pid() const { return redis_.pid(); }

 private:
  Redis redis_;
  Fd connection_;
  std::jthread filler_;
};

// Runs the twins of those seeds at once, each under an `attach --budget` of its own.
struct TwinsResult {
  int runs = 0;
  int named = 0;  // The runs in which the leak was named, and those in which it was only likely.
  int likely = 0;
  std::vector<int> falsely_likely;  // These are seeds.
  std::vector<int> falsely_proven;
};
void RunTwins(int first_seed, int count, TwinsResult& result);

// The service on healthy servers, a JVM and a build, all from their start. With a leak, one more
// process loses that many bytes a second. The result is the warnings of its log.
std::vector<std::string> WarningsBesideHealthyPrograms(int seconds, int leaked_per_second);

}  // namespace mlbpf::test
