// Limits of the agent that take too long to reach, with the agent linked in and the limits lowered.
#include "absl/time/clock.h"
#include "agent/agent.h"
#include "collector/attacher.h"
#include "gmock/gmock.h"
#include "tests/support/histories.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::agent_limits_test {
namespace {

TEST(AgentPort, SendsALateAndSlowAnswerWhole) {
  constexpr size_t kBytes = 48 << 20;
  const auto listener =
      OpenAgentServer({.address = "127.0.0.1:0", .token = "word", .timeout_seconds = 2}).value();
  const auto late = [](const HttpRequest&) {
    sleep(3);
    return std::string(kBytes, 'x');
  };
  listener->Get("/api/v1/late", {}, late, "text/plain");
  ASSERT_TRUE(listener->Start().ok());
  EXPECT_THAT(
      RunTool({"curl", "-sS", "--noproxy", "*", "--oauth2-bearer", "word", "--limit-rate", "8M",
               "-o", "/dev/null", "-w", "%{size_download}", listener->url() + "/api/v1/late"}),
      testing::ElementsAre(std::to_string(kBytes)));
}

TEST(AgentRing, EndsTheCaptureWithASnapshotBeforeItWraps) {
  const TempDir scratch;
  Child target({Program("core/busy")});
  target.AwaitOutput("started");
  AgentFlags flags = {.schedule = {.duration = absl::Minutes(1)},
                      .capture_path = scratch / "capture"};
  flags.collector.probes.ring_lifetime = 1;
  const auto agent = Agent::Start(flags).value();
  Selection selection;
  selection.pids = {target.pid()};
  const auto attacher = Attacher::Start(agent->collector(), selection).value();
  const absl::Time start = absl::Now();
  agent->Run(*attacher);
  EXPECT_TRUE(agent->IsRingExhausted());
  EXPECT_LT(absl::Now() - start, *flags.schedule.duration);
  EXPECT_EQ(agent->Finish().value(), kExitFailure);
  EXPECT_EQ(JsonOf({"report", flags.capture_path})["processes"][0]["pid"], target.pid());
}

}  // namespace
}  // namespace mlbpf::test::agent_limits_test
