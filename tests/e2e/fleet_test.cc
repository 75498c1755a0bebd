#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/listening.h"
#include "tests/support/other_machine.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/servers.h"
#include "tests/support/tenants.h"

namespace mlbpf::test::fleet_test {
namespace {

using absl::StrCat;
using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr char kPrometheusConfig[] = R"(
global: {scrape_interval: 1s, evaluation_interval: 1s}
rule_files: ["$0"]
scrape_configs:
  - job_name: mlbpf
    scheme: https
    authorization: {credentials_file: "$1"}
    tls_config: {ca_file: "$2"}
    static_configs: [{targets: ["127.0.0.1:7001", "127.0.0.1:7002"]}]
)";

// Each alert but the leak's, on a machine that has its cause and on one that does not.
constexpr char kRuleTest[] = R"(
rule_files: ["$0"]
tests:
  - interval: 1m
    input_series:
      - {series: 'mlbpf_process_warnings{instance="ill",kind="growth"}', values: 1x90}
      - {series: 'mlbpf_process_growing{instance="warming-up"}', values: 1x90}
      - {series: 'mlbpf_process_time_left_seconds{instance="warming-up"}', values: 9000x90}
      - {series: 'mlbpf_process_lost_bytes{instance="well"}', values: 300000x90}
      - {series: 'mlbpf_process_time_left_seconds{instance="ill"}', values: 600x90}
      - {series: 'mlbpf_process_time_left_seconds{instance="well"}', values: 90000x90}
      - {series: 'mlbpf_process_errors{instance="ill"}', values: _x80 1x10}
      - {series: 'mlbpf_process_errors{instance="well"}', values: 1x90}
      - {series: 'mlbpf_dropped_events{instance="ill"}', values: 0+1x90}
      - {series: 'mlbpf_dropped_events{instance="well"}', values: 5x90}
      - {series: 'mlbpf_snapshot_timestamp_seconds{instance="ill"}', values: 0x90}
      - {series: 'mlbpf_snapshot_timestamp_seconds{instance="well"}', values: 0+60x90}
      - {series: 'mlbpf_snapshot_interval_seconds{instance="ill"}', values: 60x90}
      - {series: 'mlbpf_snapshot_interval_seconds{instance="well"}', values: 60x90}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 85m
        exp_samples: [{labels: '{instance="ill"}', value: 5}]
  - interval: 1m
    input_series:
      - {series: 'up{job="mlbpf",instance="never-started"}', values: 0x90}
      - {series: 'up{job="mlbpf",instance="well"}', values: 1x90}
      - {series: 'up{job="mlbpf",instance="restarting"}', values: 1x82 0x8}
      - {series: 'up{job="leaks",instance="died"}', values: 1x10 0x80}
      - {series: 'mlbpf_snapshot_interval_seconds{job="leaks",instance="died"}', values: 60x10 stale}
      - {series: 'up{job="postgres",instance="died"}', values: 0x90}
    promql_expr_test:
      - expr: count by (job, instance) (ALERTS{alertname="MlbpfDown",alertstate="firing"})
        eval_time: 85m
        exp_samples:
          - {labels: '{job="mlbpf",instance="never-started"}', value: 1}
          - {labels: '{job="leaks",instance="died"}', value: 1}
)";

std::string PrometheusTool(const std::string& name) {
  return UnpackedPackages("prometheus", {"prometheus"}) + "/usr/bin/" + name;
}

std::string Rules() { return SourcePath("packaging/mlbpf.rules.yml"); }

TEST(Fleet, PromtoolAcceptsTheRulesAndEachFiresOnItsCause) {
  const TempDir scratch;
  ASSERT_TRUE(WriteFile(scratch / "test.yml", absl::Substitute(kRuleTest, Rules())).ok());
  RunTool({PrometheusTool("promtool"), "check", "rules", Rules()});

  const Outcome tested =
      Execute({PrometheusTool("promtool"), "test", "rules", scratch / "test.yml"});
  EXPECT_EQ(tested.status, 0) << tested.out << tested.err;
}

TEST(Fleet, PrometheusScrapesTwoServicesAndAlertsOnTheLeakingOneOnly) {
  if (!InOwnPidNamespace()) return;
  const std::string prometheus_program = PrometheusTool("prometheus");
  const OtherMachine for_free_ports;
  const Credentials files;
  const TempDir scratch;
  Attachment ill(Attachment::AllPids{}, kOnlyWhatIsAdded + files.Listen("127.0.0.1:7001"));
  Attachment well(Attachment::AllPids{}, kOnlyWhatIsAdded + files.Listen("127.0.0.1:7002"));
  Tenant leaker(ill, kHostileCommand, HostileTenantIn(scratch));
  Tenant hoarder(well, "hoarder");
  leaker.Do(std::string(70, 'l'));
  hoarder.Do("gg");
  ill.CatchUp();
  well.CatchUp();

  ASSERT_TRUE(
      WriteFile(scratch / "config.yml", absl::Substitute(kPrometheusConfig, Rules(),
                                                         files.read_token(), files.certificate()))
          .ok());
  Child prometheus({prometheus_program, "--config.file", scratch / "config.yml",
                    "--storage.tsdb.path", scratch / "data", "--web.listen-address",
                    "127.0.0.1:9090"});
  for (const char* port : {"7001", "7002"}) {
    Child promtool({PrometheusTool("promtool"), "check", "metrics"});
    promtool.Send(Execute(files.Curl() + Command{"--oauth2-bearer", Credentials::kReadToken,
                                                 StrCat("https://127.0.0.1:", port, "/metrics")})
                      .out);
    const Outcome checked = promtool.Wait();
    EXPECT_EQ(checked.status, 0) << checked.err;
  }

  prometheus.AwaitOutput("Server is ready");
  const auto query = [&](const std::string& expression) {
    const Outcome answer = Execute(files.Curl() + Command{"--data-urlencode", "query=" + expression,
                                                          "http://127.0.0.1:9090/api/v1/query"});
    return Json::parse(answer.out).at("data").at("result");
  };
  // So that the rules have been evaluated on both.
  Await("three scrapes of each",
        [&] { return query("count_over_time(mlbpf_process_lost_bytes[5m]) >= 3").size() == 2; });
  Json alerts;
  Await("an alert", [&] { return !(alerts = query("ALERTS{alertname='MlbpfLeak'}")).empty(); });
  ASSERT_EQ(alerts.size(), 1) << alerts;
  EXPECT_EQ(alerts[0]["metric"]["alertstate"], "firing");
  EXPECT_EQ(alerts[0]["metric"]["instance"], "127.0.0.1:7001");
  EXPECT_EQ(alerts[0]["metric"]["command"], R"(<b>"\\x0a\x1b[2J\xff)");
  const Json dashboard = Json::parse(*ReadFile(SourcePath("packaging/mlbpf.dashboard.json")));
  for (const Json& panel : dashboard.at("panels")) {
    const std::string expression = panel["targets"][0]["expr"];
    const Json series = query(absl::StrReplaceAll(expression, {{"$instance", ".*"}}));
    // Nothing here has grown for long enough to have these.
    const bool may_be_empty =
        panel["title"] == "Growth of holders" || panel["title"] == "Time until memory runs out";
    EXPECT_TRUE(may_be_empty || !series.empty()) << expression;
  }
  const Json site = query("mlbpf_site_lost_bytes").at(0);
  EXPECT_EQ(site["value"][1], "70000");
  EXPECT_THAT(site["metric"]["site"].get<std::string>(), HasSubstr(R"(<i>"\x0a\x1b[H\xff!)"));
  EXPECT_EQ(query("mlbpf_process_live_bytes{command='hoarder'}").at(0)["value"][1], "200000");
}

TEST(Fleet, GoToolPprofReadsTheRoutes) {
  if (!InOwnPidNamespace()) return;
  const std::string go = "/usr/lib/go";
  const Credentials files;
  const TempDir scratch;
  Attachment service(Attachment::AllPids{}, kOnlyWhatIsAdded + files.Listen());
  Tenant leaker(service, "leaker");
  Tenant hoarder(service, "hoarder");
  leaker.Do("ll");
  hoarder.Do("g");
  service.CatchUp();

  const std::string root = StrCat("https://any:", Credentials::kReadToken,
                                  "@127.0.0.1:", PortOf(UrlOf(service.mlbpf())), "/debug/pprof/");
  const auto pprof = [&](const std::string& route) {
    return RunTool({"env", "GOROOT=" + go, "HOME=" + scratch.path(),
                    "SSL_CERT_FILE=" + files.certificate(), go + "/bin/go", "tool", "pprof", "-top",
                    "-unit=B", root + route});
  };
  const auto leak = Contains(ContainsRegex("^ *2000B .* lose_order$"));
  const auto hoard = Contains(ContainsRegex("^ *100000B .* hoard_page$"));
  EXPECT_THAT(pprof(StrCat("heap?pid=", leaker.pid())),
              AllOf(Contains("Type: inuse_space"), leak, Not(hoard)));
  EXPECT_THAT(pprof("allocs?name=hoarder"), AllOf(Contains("Type: alloc_space"), Not(leak), hoard));
  EXPECT_THAT(pprof("heap"), AllOf(leak, hoard));

  const auto refusal = [&](const std::string& route) {
    return Execute(files.Curl() + Command{root + route}).out;
  };
  EXPECT_THAT(refusal("heap?name=nobody"), HasSubstr("no running process named 'nobody'"));
  EXPECT_THAT(refusal("heap?pid=1"), HasSubstr("counters only"));
}

}  // namespace
}  // namespace mlbpf::test::fleet_test
