// Debian's Redis is scanned again and again while its tables grow and move.
#include "gmock/gmock.h"
#include "tests/support/long_form.h"
#include "tests/support/scans.h"
#include "tests/support/servers.h"

namespace mlbpf::test::redis_test {
namespace {

constexpr int kPlanted = 20;
constexpr int kSteps = 10;

// The server makes the keys itself. Clients, whose buffers churn, add a tenth more.
Json ScanWhileFilling(const Redis& redis, Scans& scans, int keys) {
  const int part = keys / kSteps;
  for (int step = 0; step < kSteps; ++step) {
    Child clients(redis.Load(
        {"-t", "set", "-n", std::to_string(part / 10), "-r", "2000000000", "-P", "16", "-c", "8"}));
    Child filler(redis.Load(
        {"-n", "1", "-c", "1", "DEBUG", "POPULATE", std::to_string(part), std::to_string(step)}));
    Await("the first keys", [&] { return !clients.out().empty(); });
    scans.Next("lose_block");
    EXPECT_EQ(filler.Wait().status, 0);
    EXPECT_EQ(clients.Wait().status, 0);
  }
  EXPECT_GE(std::stoi(redis.Call({"DBSIZE"})), keys);
  return scans.Next("lose_block")[0];
}

void ExpectOnlyThePlantedLeak(const Command& launcher, const std::string& allocator, int keys) {
  const Redis redis(
      {"--enable-debug-command", "yes", "--loadmodule", Program("allocators/libleaky_module.so")},
      launcher);
  Scans scans({std::to_string(redis.pid())});
  redis.Call({"-r", std::to_string(kPlanted), "LEAKY.LOSE"});
  const Json process = ScanWhileFilling(redis, scans, keys);
  scans.ExpectNineInTenJudged();
  EXPECT_THAT(process["allocators"], testing::Contains(allocator));
  EXPECT_EQ(process["dropped_events"], 0);
  EXPECT_THAT(process["errors"], testing::IsEmpty());

  const Json planted = SiteIn(process, "lose_block");
  EXPECT_EQ(planted["live_bytes"], kPlanted * 777);
  // The last block's address may linger in a register or on the stack.
  EXPECT_GE(LostBlocks(planted), kPlanted - 1) << planted["verdicts"];
  int64_t entries = 0;
  for (const Json& site : SitesIn(process, "dbAdd")) {
    EXPECT_THAT(Functions(site["stack"]), testing::IsSupersetOf({"processCommand", "main"}));
    entries += BlocksJudged(site, "reachable");
  }
  EXPECT_GE(entries, keys);
  EXPECT_EQ(redis.Call({"PING"}), "PONG");
}

TEST(Redis, ManyKeysAreHealthyAndAPlantedLeakIsLost) {
  ExpectOnlyThePlantedLeak({}, "jemalloc", ShortOrLong(100'000, 1'000'000));
}

TEST(Redis, SoAreFewer) { ExpectOnlyThePlantedLeak({}, "jemalloc", 10'000); }

TEST(Redis, SoAreFewerOnGlibc) {
  ExpectOnlyThePlantedLeak({"env", "LD_PRELOAD=libc.so.6"}, "glibc", 10'000);
}

}  // namespace
}  // namespace mlbpf::test::redis_test
