// What a budget's walks, windows and page faults explain. `./dev bench explain` has the long forms.
#include <sys/types.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/capture.h"
#include "tests/support/child.h"
#include "tests/support/explained.h"
#include "tests/support/inventories.h"
#include "tests/support/listening.h"
#include "tests/support/paths.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/sockets.h"
#include "tests/support/tmux.h"
#include "tests/support/usage.h"
#include "tests/support/watched.h"

namespace mlbpf::test::explain_test {
namespace {

using absl::StrCat;
using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Asking for a snapshot would disturb the windows, so this reads those that the service takes.
Json AwaitListed(Watched& watched, pid_t pid, const std::string& what,
                 const std::function<bool(const Json&)>& holds) {
  Json process;
  Await(what, [&] {
    sleep(1);
    return (process = watched.Last(pid)) != nullptr && holds(process);
  });
  return process;
}

bool HasBreakdown(const Json& process) {
  return process.contains("inventory") && process["inventory"].contains("breakdown");
}

TEST(Explain, NamesBothLinesOfABusyServerAndTellsOneStoryEverywhere) {
  if (!InOwnPidNamespace()) return;
  const Credentials keys;
  Watched watched(Command{"--interval", "2s"} + keys.Listen("127.0.0.1:0"));
  Attachment& service = watched.service();
  LargeServer server(/*heap_mib=*/256, /*large_every_ms=*/1000, /*small_every_ms=*/10);
  const Json process = AwaitListed(watched, server.pid(), "both lines", [](const Json& listed) {
    return AccusedFunctions(listed).size() >= 2 && HasBreakdown(listed);
  });
  EXPECT_THAT(AccusedFunctions(process), ElementsAre("lose_large", "lose_small"));
  for (const Json& site : LossSites(process)) {
    EXPECT_EQ(site["stack"][0]["line"],
              LineOf("budget/large_server.c",
                     site["heap"] == "pages" ? "large" : Functions(site["stack"])[0].substr(5)));
  }
  EXPECT_GE(WalkedLoss(process), 0.8 * server.LostBefore(process["inventory"]));
  EXPECT_THAT(process["outcome"]["findings"], ElementsAre("leak"));
  const Json& parts = process["inventory"]["breakdown"];
  EXPECT_GE(parts["lost_bytes"], 0.8 * parts["grown_bytes"].get<double>());
  int64_t sum = 0;
  for (const char* part : {"lost_bytes", "held_bytes", "free_bytes", "unexplained_bytes"})
    sum += parts[part].get<int64_t>();
  EXPECT_EQ(sum, parts["grown_bytes"]);

  const auto story = AllOf(
      ContainsRegex(
          "GREW  \\+[0-9.]+ MiB in [^\n]* MiB lost, [^\n]* held, [^\n]* free, [^\n]* unexplained"),
      ContainsRegex("lost  [^\n]* of 1.0 MiB, likely from lose_large"),
      ContainsRegex("lost  [^\n]* from lose_small"));
  const Outcome report = service.Ask({"report"});
  EXPECT_THAT(report.out, AllOf(story, Not(HasSubstr("healthy"))));
  EXPECT_EQ(report.status, 23);
  EXPECT_THAT(service.Ask({"status"}).out, story);
  EXPECT_THAT(service.Ask({"diff", "@first", "@last"}).out, story);
  EXPECT_THAT(service.mlbpf().err(),
              AllOf(HasSubstr("LEAK  "), HasSubstr("lose_large"), HasSubstr("lose_small")));

  const std::string url = UrlOf(service.mlbpf());
  const auto get = [&](const std::string& route) {
    return AskOverHttp(service.socket(), "GET " + route);
  };
  EXPECT_THAT(get("/metrics"),
              AllOf(ContainsRegex(
                        "mlbpf_process_grown_bytes.command=\"large_server\",part=\"lost\". [1-9]"),
                    ContainsRegex("mlbpf_type_lost_bytes.command=\"large_server\",type=\"text "
                                  "block of 1.0 MiB\",site=\"lose_large")));
  EXPECT_THAT(get("/api/v1/view/machine"),
              AllOf(HasSubstr("\"story\":[\"GREW"), HasSubstr("likely from lose_large")));
  const Tmux top(Command{Mlbpf(), "top"} + keys.Connect(url));
  top.AwaitText("large_server");
  top.Press({"Enter"});
  EXPECT_THAT(top.AwaitText("GREW  +"), HasSubstr("likely from lose_large"));
}

TEST(Explain, PutsTheGrowthOfRedisUnderOneHolderAndNamesALeakBesideIt) {
  if (!InOwnPidNamespace()) return;
  Watched watched({"--interval", "2s", "--budget", "5%"});
  const FillingRedis redis(/*with_leak=*/true);
  const Json process = AwaitListed(watched, redis.pid(), "the lines", [](const Json& listed) {
    return HasBreakdown(listed) && !LossSites(listed).empty() &&
           !listed["inventory"]["holders"][0]["sites"].empty();
  });
  const Json& holder = process["inventory"]["holders"][0];
  EXPECT_EQ(holder["root"], "server");
  EXPECT_GE(holder["grown_bytes"],
            0.9 * process["inventory"]["breakdown"]["grown_bytes"].get<double>())
      << process["inventory"]["breakdown"];
  for (const Json& share : holder["sites"]) {
    EXPECT_THAT(Functions(process["sites"][share["site"].get<size_t>()]["stack"]),
                Not(Contains("lose_block")));
  }
  for (const Json& site : LossSites(process))
    EXPECT_THAT(Functions(site["stack"]), Contains("lose_block"));
  EXPECT_EQ(CertainlyLostOfSize(process), CertainlyLostOfSize(process, 896, 896));
  EXPECT_THAT(watched.service().Ask({"report"}).out,
              ContainsRegex("held  \\+[0-9.]+ MiB by server[^\n]* from "));
}

TEST(Explain, BlamesNoHealthyTwin) {
  TwinsResult result;
  RunTwins(/*first_seed=*/0, /*count=*/2, result);
  EXPECT_THAT(result.falsely_likely, IsEmpty());
  EXPECT_THAT(result.falsely_proven, IsEmpty());
  EXPECT_GE(result.named, 1);
}

TEST(Explain, AFaultOnMemoryThatALeakReusesBlamesNobody) {
  Child twin({Program("budget/large_twin"), "256"});
  twin.AwaitOutput("started");
  const Json process = Attachment(twin, {"--budget", "2%", "--duration", "15s"}).Wait().process();
  EXPECT_GT(WalkedLoss(process), 10 << 20);
  EXPECT_GT(SitesIn(process, "healthy", "pages").at(0)["live_bytes"], 4 << 20)
      << "it took the faults";
  EXPECT_THAT(AccusedFunctions(process), Not(Contains("healthy")));
}

TEST(Explain, HealthyProgramsGetNoWarningAndALeakAmongThemGetsOne) {
  if (!InOwnPidNamespace()) return;
  EXPECT_THAT(WarningsBesideHealthyPrograms(/*seconds=*/70, /*leaked_per_second=*/50'000),
              ElementsAre(AllOf(HasSubstr("slow_leak"), HasSubstr("LEAK"))));
}

TEST(Explain, ReportsAnOldLeakWithItsTypeAndTellsItOnceAcrossARestart) {
  if (!InOwnPidNamespace()) return;
  const Shop shop({Program("inspect/shop")}, /*vouchers=*/5000, /*baskets=*/100, /*threads=*/0);
  const TempDir scratch;
  const Command command = ServiceIn(scratch) + ExcludeThisProgram();
  const std::string leak = "LEAK  ";
  Child first(command);
  first.AwaitOutput(leak);
  EXPECT_THAT(first.err(), ContainsRegex("LEAK  5.0 MiB in [0-9,]+ shop::Voucher"));
  first.Signal(SIGTERM);
  EXPECT_THAT(first.Wait().out,
              ContainsRegex("LEAK  [^\n]* shop::Voucher, nothing points to them"));

  Child second(command);
  second.AwaitOutput("snapshot 4:");
  EXPECT_THAT(second.err(),
              AllOf(ContainsRegex("snapshot 4: [^\n]* MiB lost"), Not(HasSubstr(leak))));
}

TEST(Explain, ATrendSurvivesARestart) {
  if (!InOwnPidNamespace()) return;
  const Child leak({Program("budget/slow_leak"), "2000000"});
  const TempDir scratch;
  const Command command =
      ServiceIn(scratch) + Command{"--interval", "300ms", "--include", "name:nothing"};
  const std::string told = StrCat("slow_leak (pid ", leak.pid(), "): growing");
  Child first(command);
  first.AwaitOutput(told);
  first.Signal(SIGTERM);
  first.Wait();
  Child second(command);
  second.AwaitOutput(" growing");
  const std::string log = second.err();
  EXPECT_THAT(log.substr(log.find("snapshot ", log.find("Clients ask"))),
              ContainsRegex("^[^\n]*, [1-9] growing"));
  EXPECT_THAT(log, Not(HasSubstr(told)));
}

TEST(AttachWithBudget, CoversOnlyTheChosenFamilyAndEndsWithIt) {
  const Child bystander({Program("budget/slow_leak"), "1000"});
  Child family({"sh", "-c", "\"$0\" 1000; true", Program("budget/slow_leak")});
  Attachment attachment(family, {"--budget", "2%"});
  sleep(3);  // A process is adopted when it is a second old.
  family.Wait();
  const Report report = attachment.Wait();
  std::vector<std::string> commands;
  for (const Json& process : report.json["processes"]) {
    commands.push_back(process["command"]);
    EXPECT_NE(process["pid"], bystander.pid());
  }
  EXPECT_THAT(commands, testing::UnorderedElementsAre("sh", "slow_leak"));
}

TEST(AttachWithBudget, WalksBeforeItsReportUnlessToldNotTo) {
  const Shop shop({Program("inspect/shop")}, /*vouchers=*/2000, /*baskets=*/100, /*threads=*/1);
  const Report walked = Attachment(shop, {"--budget", "2%"}).Stop();
  EXPECT_GE(CertainlyLost(GroupOf(walked.process(), "shop::Voucher")), 1980);
  EXPECT_EQ(walked.status, 23);
  const Report unwalked = Attachment(shop, {"--budget", "2%", "--no-inspect"}).Stop();
  EXPECT_FALSE(unwalked.process().contains("inventory"));
  EXPECT_EQ(unwalked.status, 0);
}

TEST(AttachWithBudget, ARuleForALikelySiteSuppressesItsGroup) {
  const TempDir scratch;
  ASSERT_TRUE(WriteFile(scratch / "rules", "leak:lose_large\n").ok());
  const LargeServer server(/*heap_mib=*/256, /*large_every_ms=*/500, /*small_every_ms=*/1'000'000);
  Report report;
  // On a busy machine, ten seconds may not be enough to find the site.
  Await("a likely site", [&] {
    report = Attachment(server, {"--budget", "2%", "--duration", "10s", "--suppressions",
                                 scratch / "rules"})
                 .Wait();
    return !LossSites(report.process()).empty();
  });
  EXPECT_GT(report.process()["suppressions"][0]["bytes"], 10 << 20) << report.out;
  EXPECT_EQ(report.status, 0) << report.out;
}

TEST(AttachWithBudget, RefusesWhatNeedsEveryCall) {
  const Child target({Program("budget/slow_leak"), "10"});
  for (const Command& options : {Command{"--budget", "2%", "--exact"}, {"--budget", "2"}}) {
    const Outcome outcome = Execute(Command{Mlbpf(), "attach", StrCat(target.pid())} + options);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr("--budget"));
  }
}

TEST(Explain, TheAgentWalksWithinItsMemoryOrSaysThatItCannot) {
  if (!InOwnPidNamespace()) return;
  const Shop small({Program("inspect/shop")}, /*vouchers=*/2000, /*baskets=*/100, /*threads=*/0);
  const LargeServer large(/*heap_mib=*/128, /*large_every_ms=*/100'000, /*small_every_ms=*/100'000);
  const TempDir scratch;
  Child agent(Command{BuildPath("mlbpf-agent"), "--all-pids", "--interval", "1s", "-o",
                      scratch / "capture"} +
              ExcludeThisProgram());
  Report report;
  Await("both walks", [&] {
    sleep(1);
    report.json = Json::parse(Execute({Mlbpf(), "report", scratch / "capture", "--json", "-"}).out,
                              nullptr, /*allow_exceptions=*/false);
    return report.json.contains("processes") && report.process("shop").contains("inventory") &&
           report.process("large_server").contains("inventory");
  });
  EXPECT_GE(CertainlyLostOfSize(report.process("shop"), 1000), 1980);
  EXPECT_THAT(report.process("large_server")["inventory"]["note"].get<std::string>(),
              HasSubstr("too large to judge"));
  EXPECT_LT(Usage(agent.pid()).mib(), 16);
}

}  // namespace
}  // namespace mlbpf::test::explain_test
