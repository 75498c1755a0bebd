// Healthy, busy programs are inspected again and again, and never accused. The long forms add up to
// more than 1,000 inspections.
#include <iostream>
#include <sstream>

#include "gmock/gmock.h"
#include "tests/support/debian_libraries.h"
#include "tests/support/inventories.h"
#include "tests/support/long_form.h"
#include "tests/support/servers.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::inspect_healthy_test {
namespace {

void ExpectNeverAccused(const std::vector<pid_t>& pids, int long_count) {
  const int count = ShortOrLong(static_cast<int>(pids.size()) + 1, long_count);
  int judged = 0;
  for (int i = 0; i < count; ++i) {
    const Report report = Inspect(pids[i % pids.size()]);
    EXPECT_EQ(CertainlyLostOfSize(report.process()), 0) << report.out;
    judged += report.status == 0 && !report.process()["inventory"]["groups"].empty();
  }
  std::cout << judged << " of " << count << " inspections gave verdicts\n";
  EXPECT_GE(10 * judged, 9 * count);
}

void ExpectNeverAccused(const Command& command, const std::string& greeting, int long_count) {
  Child target(command);
  target.AwaitOutput(greeting);
  ExpectNeverAccused({target.pid()}, long_count);
}

std::string Script(const std::string& name) { return SourcePath("tests/programs/proofs/" + name); }

TEST(InspectHealthy, Churn) {
  const Command churn = {Program("inspect/churn")};
  ExpectNeverAccused(churn, "step", 100);
  ExpectNeverAccused(OnGlibcOf("sid") + churn, "step", 50);
  ExpectNeverAccused(Command{"env", "LD_PRELOAD=libjemalloc.so.2"} + churn, "step", 50);
}

// It loses ten blocks, which is fewer than its registers could hold.
TEST(InspectHealthy, MovingPointers) {
  Child juggler({Program("leaks/juggler")});
  juggler.Send("go\n");
  juggler.AwaitOutput("done");
  ExpectNeverAccused({juggler.pid()}, 50);
  EXPECT_EQ(juggler.Wait().status, 0);
}

TEST(InspectHealthy, Nginx) {
  const test::Nginx nginx;
  const Child load(nginx.Load());
  ExpectNeverAccused(nginx.workers(), 150);
}

TEST(InspectHealthy, Redis) {
  const test::Redis redis;
  const Child load(redis.Load(
      {"-l", "-t", "set,lpush,lpop,sadd,hset,zadd", "-n", "2000", "-r", "10000", "-c", "4"}));
  ExpectNeverAccused({redis.pid()}, 150);
}

TEST(InspectHealthy, PostgreSql) {
  const Postgres postgres;
  const Child load(postgres.Load());
  std::vector<pid_t> backends;
  Await("both backends", [&] {
    const std::string task = std::to_string(postgres.pid());
    std::istringstream children(*ReadFile("/proc/" + task + "/task/" + task + "/children"));
    backends.clear();
    for (pid_t child = 0; children >> child;) {
      const std::string title =
          ReadFile("/proc/" + std::to_string(child) + "/cmdline").value_or("");
      if (title.find("[local] UPDATE") != title.npos || title.find("[local] idle in") != title.npos)
        backends.push_back(child);
    }
    return backends.size() == 2;
  });
  ExpectNeverAccused(backends, 150);
}

TEST(InspectHealthy, Python) {
  ExpectNeverAccused({"/usr/bin/python3", Script("busy.py")}, "ready", 150);
}

TEST(InspectHealthy, Node) { ExpectNeverAccused({MLBPF_NODE, Script("busy.cjs")}, "ready", 50); }

TEST(InspectHealthy, Jvm) {
  ExpectNeverAccused({"java", "-Xmx64m", Script("Busy.java")}, "ready", 50);
}

TEST(InspectHealthy, Sqlite) {
  const std::string schema =
      "CREATE TABLE t(key INTEGER PRIMARY KEY, text); CREATE INDEX i ON t(text)";
  const std::string endless =
      "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) "
      "INSERT OR REPLACE INTO t SELECT x % 20000, hex(randomblob(x % 200)) FROM n WHERE x % 10 = 1";
  Child sqlite({"sqlite3", ":memory:", schema, ".shell echo ready", endless});
  sqlite.AwaitOutput("ready");
  ExpectNeverAccused({sqlite.pid()}, 150);
}

}  // namespace
}  // namespace mlbpf::test::inspect_healthy_test
