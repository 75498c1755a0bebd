#include <algorithm>

#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/servers.h"

namespace mlbpf::test::redis_test {
namespace {

constexpr int kPlanted = 20;
constexpr int kKeys = 1'000'000;

int64_t LostBlocks(const Json& site) {
  if (!site.contains("verdicts")) return 0;
  return site["verdicts"]["definitely_lost"]["blocks"].get<int64_t>() +
         site["verdicts"]["indirectly_lost"]["blocks"].get<int64_t>();
}

void ExpectOnlyThePlantedLeak(const Json& process) {
  EXPECT_EQ(process["dropped_events"], 0);
  EXPECT_THAT(process["errors"], testing::IsEmpty());
  const Json planted = SiteIn(process, "lose_block");
  EXPECT_EQ(planted["live_bytes"], kPlanted * 777);
  // The last block's address may linger in a register or on the stack.
  EXPECT_GE(LostBlocks(planted), kPlanted - 1) << planted["verdicts"];
  for (const Json& site : process["sites"]) {
    if (site != planted) {
      EXPECT_EQ(LostBlocks(site), 0) << testing::PrintToString(Functions(site["stack"]));
    }
  }
}

// With --interval the heap is scanned again and again while its tables grow and move.
TEST(Redis, AMillionKeysAreHealthyAndAPlantedLeakIsLost) {
  const Redis redis({"--loadmodule", Program("allocators/libleaky_module.so")});
  ASSERT_THAT(redis.Call({"INFO", "memory"}), testing::HasSubstr("mem_allocator:jemalloc"));
  const TempDir dir;
  Attachment attachment({std::to_string(redis.pid()), "--interval", "4s", "-o", dir / "history"});
  redis.Call({"-r", std::to_string(kPlanted), "LEAKY.LOSE"});
  // Keys drawn from two billion rarely repeat.
  Execute(redis.Load({"-t", "set", "-n", std::to_string(kKeys + 2000), "-r", "2000000000", "-P",
                      "200", "-c", "2"}));
  ASSERT_GE(std::stoi(redis.Call({"DBSIZE"})), kKeys);
  const Report report = attachment.Stop();

  EXPECT_EQ(report.status, 23);
  ExpectOnlyThePlantedLeak(report.process());
  int64_t entries = 0;
  for (const Json& site : SitesIn(report.process(), "dbAdd")) {
    EXPECT_THAT(Functions(site["stack"]), testing::IsSupersetOf({"setGenericCommand", "main"}));
    entries += site["verdicts"]["reachable"]["blocks"].get<int64_t>();
  }
  EXPECT_GE(entries, kKeys);
  EXPECT_EQ(redis.Call({"PING"}), "PONG");

  int snapshots = 0;
  while (true) {
    const Outcome earlier = Execute(
        {Mlbpf(), "report", dir / "history@" + std::to_string(snapshots + 1), "--json", "-"});
    if (earlier.out.empty()) break;
    ++snapshots;
    const Json snapshot = Json::parse(earlier.out);
    for (const Json& site : snapshot["processes"][0]["sites"]) {
      if (site["stack"].dump().find("lose_block") != std::string::npos) continue;
      EXPECT_EQ(LostBlocks(site), 0)
          << snapshots << testing::PrintToString(Functions(site["stack"]));
    }
  }
  EXPECT_GE(snapshots, 2);
}

}  // namespace
}  // namespace mlbpf::test::redis_test
