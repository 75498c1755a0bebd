#include <set>

#include "gmock/gmock.h"
#include "tests/support/capture.h"
#include "tests/support/servers.h"

namespace mlbpf::test::nginx_test {
namespace {

// Debian's nginx is stripped, but exports its functions for modules.
TEST(Nginx, AttachingToTheMasterNamesTheWorkersSites) {
  const Nginx nginx;
  const Child load(nginx.Load());
  Await("the load", [&] { return nginx.Requests() > 1000; });
  const std::vector<pid_t> workers = nginx.workers();
  Attachment attachment({std::to_string(nginx.pid())});
  const int64_t before = nginx.Requests();
  // wrk renews a connection every thousand requests, so each worker gets its turn.
  Await("more requests", [&] { return nginx.Requests() > before + 30000; });
  const Report report = attachment.Stop();

  EXPECT_EQ(report.status, 0) << report.out << report.err;
  EXPECT_EQ(nginx.workers(), workers);
  std::set<pid_t> named;
  int64_t requests = 0;
  for (const Json& process : report.json["processes"]) {
    EXPECT_EQ(process["coverage"], "since-attach");
    EXPECT_EQ(process["dropped_events"], 0);
    for (const Json& site : SitesIn(process, "ngx_create_pool")) {
      EXPECT_THAT(Functions(site["stack"]),
                  testing::IsSupersetOf({"ngx_memalign", "ngx_process_events_and_timers",
                                         "ngx_master_process_cycle", "main"}));
      EXPECT_EQ(site["stack_truncated"], false);
      EXPECT_LT(site["live_blocks"], 10);
      named.insert(process["pid"].get<pid_t>());
    }
    for (const Json& site : SitesIn(process, "ngx_http_create_request")) {
      requests += site["allocs"].get<int64_t>();
    }
  }
  EXPECT_THAT(named, testing::UnorderedElementsAreArray(workers));
  EXPECT_GE(requests, 30000);
}

}  // namespace
}  // namespace mlbpf::test::nginx_test
