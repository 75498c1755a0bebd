// Runtimes and servers that are healthy and busy are scanned again and again, and never accused.
#include <iostream>

#include "gmock/gmock.h"
#include "tests/support/debian_libraries.h"
#include "tests/support/long_form.h"
#include "tests/support/scans.h"
#include "tests/support/servers.h"

namespace mlbpf::test::healthy_servers_test {
namespace {

// The result is the last snapshot of the process itself.
Json ExpectHealthy(pid_t pid) {
  Scans scans({std::to_string(pid)});
  const int count = ShortOrLong(2, 20);
  Json last;
  int64_t allocs = 0;
  for (int scan = 0; scan < count; ++scan) {
    usleep(500'000);
    allocs = 0;
    for (const Json& process : scans.Next()) {
      EXPECT_EQ(process["errors"], Json::array());
      EXPECT_NE(process["outcome"]["check"], "failed") << process["outcome"];
      EXPECT_TRUE(process["ended"] == true || HasVerdicts(process) || process["sites"].empty())
          << process["scan_note"];
      for (const Json& site : process["sites"]) allocs += site["allocs"].get<int64_t>();
      if (process["pid"] == pid) last = process;
    }
  }
  std::cout << count << " scans, after " << allocs << " allocations\n";
  EXPECT_GT(allocs, 100);
  return last;
}

void ExpectHealthyRuntime(const Command& command, const std::string& memory) {
  Child runtime(command);
  runtime.AwaitOutput("ready");
  const Json outcome = ExpectHealthy(runtime.pid())["outcome"];
  if (outcome["unjudged_bytes"] != 0) {
    EXPECT_THAT(outcome["reason"].get<std::string>(),
                testing::ContainsRegex(memory + "|before the tracing"));
  }
}

std::string Script(const std::string& name) { return SourcePath("tests/programs/proofs/" + name); }

TEST(HealthyServer, Jvm) {
  ExpectHealthyRuntime({"java", "-Xmx64m", Script("Busy.java")}, "Java heap");
}

TEST(HealthyServer, Node) {
  ExpectHealthyRuntime({MLBPF_NODE, Script("busy.cjs")}, "JavaScript heap");
}

TEST(HealthyServer, CPython311) {
  ExpectHealthyRuntime({"/usr/bin/python3", Script("busy.py")}, "Python's arenas");
}

TEST(HealthyServer, CPython313) {
  const std::string root = UnpackedPackages("python-trixie",
                                            {"python3.13-minimal", "libpython3.13-minimal",
                                             "libpython3.13-stdlib", "libexpat1", "zlib1g"},
                                            "trixie");
  ExpectHealthyRuntime(Command{"env", "PYTHONHOME=" + root + "/usr", "PYTHONDONTWRITEBYTECODE=1"} +
                           OnGlibcOf("trixie", LibraryPathIn(root)) +
                           Command{root + "/usr/bin/python3.13", Script("busy.py")},
                       "Python's arenas");
}

TEST(HealthyServer, Nginx) {
  const test::Nginx nginx;
  const Child load(nginx.Load());
  ExpectHealthy(nginx.pid());
}

TEST(HealthyServer, Redis) {
  const test::Redis redis;
  const Child load(redis.Load(
      {"-l", "-t", "set,lpush,lpop,sadd,hset,zadd", "-n", "2000", "-r", "10000", "-c", "4"}));
  ExpectHealthy(redis.pid());
}

TEST(HealthyServer, PostgreSql) {
  const Postgres postgres;
  const Child load(postgres.Load());
  ExpectHealthy(postgres.pid());
}

}  // namespace
}  // namespace mlbpf::test::healthy_servers_test
