// The web view in Chromium. What the browser does and checks is in userspace/web/tests.
#include <csignal>
#include <optional>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/browser.h"
#include "tests/support/explained.h"
#include "tests/support/histories.h"
#include "tests/support/listening.h"
#include "tests/support/other_machine.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test {
namespace {

using absl::StrCat;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

const Command kOnlyBilling = {"--include",    "name:billing", "--pin",
                              "name:billing", "--interval",   "500ms"};

std::string LeakingLine() { return StrCat("billing.cc:", LineOf("web/billing.cc", "invoice")); }

// What the page showed for the range that was dragged over is what `mlbpf diff` says.
void ExpectSameDiff(const std::string& hunt, const std::string& history) {
  const Json shown = Json::parse(hunt);
  const auto at = [&](const char* key) { return history + "@" + shown.at(key).get<std::string>(); };
  const Report diff{.json = JsonOf({"diff", at("from"), at("to")})};
  EXPECT_GT(shown.at("blocks"), 0);
  EXPECT_EQ(shown.at("blocks"),
            SiteIn(diff.process("billing"), "billing::draft_invoice").at("live_blocks"));
}

// The HTTP status, a space and the body.
std::string Get(const std::string& url, const Command& options = {}, const Command& launcher = {}) {
  const std::string out =
      Execute(launcher + Command{"curl", "-s", "--noproxy", "*", "-w", "%{http_code}", url} +
              options)
          .out;
  return out.substr(out.size() - 3) + " " + out.substr(0, out.size() - 3);
}

std::string ApiOf(const WebView& web) {
  return web.link().substr(0, web.link().find('#')) + "api/v1/";
}
Command TokenOf(const WebView& web) {
  return {"--oauth2-bearer", web.link().substr(web.link().find('=') + 1, 32)};
}

class Web : public testing::Test {
 protected:
  // A history of a whole run, with at least that many snapshots.
  void Record(size_t snapshots, const Command& arguments = {}) {
    Child run(Command{Mlbpf(), "run", "-o", history_, "--interval", "200ms", "--",
                      Program("web/billing")} +
              arguments);
    run.AwaitOutput("double free");
    Await("snapshots", [&] {
      return RunMlbpf({"history", StrCat(history_, "@", snapshots)}).status == 0;
    });
    ASSERT_EQ(run.Wait().status, 23);
  }

  std::string Export() {
    const std::string file = scratch_ / "view.html";
    const Outcome outcome = RunMlbpf({"export", history_, "--format", "html", "-o", file});
    if (outcome.status != 0) throw std::runtime_error(outcome.err);
    return "file://" + file;
  }

  void StartService(const Command& options = {}) {
    service_.emplace(ServiceIn(scratch_) + kOnlyBilling + options)
        .AwaitOutput("Watching every process");
  }

  TempDir scratch_;
  const std::string history_ = scratch_ / "history.mlbpf";
  const Command local_ = {"--connect", scratch_ / "mlbpf.sock"};
  std::optional<Child> service_;
};

TEST_F(Web, LeadsToTheLeakOfARunningProcess) {
  if (!InOwnPidNamespace()) return;
  StartService();
  const Child billing({Program("web/billing")});
  const WebView web(local_);
  ExpectSameDiff(Play(Scene("hunt", web.link(), LeakingLine())), history_);
}

TEST_F(Web, TellsTheStoryOfABusyServer) {
  if (!InOwnPidNamespace()) return;
  Child service(ServiceIn(scratch_) +
                Command{"--include", "name:large_server", "--interval", "2s"});
  service.AwaitOutput("Watching every process");
  const LargeServer server(/*heap_mib=*/256, /*large_every_ms=*/500, /*small_every_ms=*/1'000'000);
  const WebView web(local_);
  Play(Scene("story", web.link(),
             StrCat("large_server.c:", LineOf("budget/large_server.c", "large"))));
}

TEST_F(Web, TheExportPassesTheSameStepsOffline) {
  Record(8);
  ExpectSameDiff(Play(Scene("hunt", Export(), LeakingLine())), history_);
}

TEST_F(Web, EveryViewAndControlWorksOnAThinnedHistory) {
  Record(10);
  RunTool({"sqlite3", history_, "DELETE FROM snapshots WHERE number IN (2, 3, 5)"});
  const WebView web({history_});
  Play(Scene("controls", web.link()));
}

// The export is the harder case: its names lie in the page's own markup.
TEST_F(Web, NamesStayText) {
  Record(2, {"<u>\"'&lt;\n\x1b[H\xff"});
  Play(Scene("names", Export(), "<u>\"'&lt;\\x0a\\x1b[H\\xff"));
  const WebView web({history_});
  const std::string answer = Get(ApiOf(web) + "view/machine", TokenOf(web));
  ASSERT_THAT(answer, StartsWith("200 "));
  EXPECT_EQ(Json::parse(answer.substr(4)).at("processes").at(0).at("command"),
            "<u>\"'&lt;\\x0a\\x1b[H\\xff");
}

TEST_F(Web, PausesAndSaysWhenItLosesItsServerAndReconnects) {
  if (!InOwnPidNamespace()) return;
  StartService();
  const Child billing({Program("web/billing")});
  const WebView web(local_);
  Child browser(Scene("reconnect", web.link()));
  browser.AwaitStep();
  service_->Signal(SIGKILL);
  service_->Wait();
  browser.AwaitStep();
  StartService();
  const Outcome outcome = browser.Wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(Web, AnOpenPageAndASavedLinkFollowAProcessThroughARestart) {
  if (!InOwnPidNamespace()) return;
  const Command pin_worker = {"--include", "name:worker", "--pin", "name:worker"};
  StartService(pin_worker);
  Child worker({Program("proofs/worker"), "1024", "exec"});
  const auto work = [&](int steps) {
    RunTool(Command{Mlbpf(), "ctl", "add", StrCat(worker.pid())} + local_);
    for (int step = 0; step < steps; ++step) {
      worker.Step();
      worker.AwaitStep();
    }
  };
  worker.AwaitStep();
  work(1);
  work(5);
  const WebView web(local_);
  Child browser(Scene("follow", web.link()));
  browser.AwaitStep();
  service_->Signal(SIGTERM);
  service_->Wait();
  StartService(pin_worker);
  work(2);
  const Outcome outcome = browser.Wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST_F(Web, WorksFromAnotherMachineOverTlsAndRefusesStrangers) {
  if (!InOwnPidNamespace()) return;
  const OtherMachine far;
  const Credentials credentials(OtherMachine::kOwnAddress);
  StartService(credentials.Listen(StrCat(OtherMachine::kOwnAddress, ":0")));
  const Child billing({Program("web/billing")});
  const std::string url = UrlOf(*service_);
  const WebView web(credentials.Connect(url), far.Launcher());
  ExpectSameDiff(Play(far.Launcher() + Scene("remote", web.link(), LeakingLine())), history_);
  EXPECT_THAT(RunMlbpf({"history", history_}).out,
              testing::AllOf(HasSubstr("layout-"), Not(HasSubstr("forged"))));

  const Command trusting = {"--cacert", credentials.certificate()};
  for (const std::string route : {"moment", "machine", "sites", "series", "layout"}) {
    const std::string local = ApiOf(web) + "view/" + route;
    EXPECT_THAT(Get(local, {}, far.Launcher()), StartsWith("401 "));
    EXPECT_THAT(Get(local, {"--oauth2-bearer", Credentials::kToken}, far.Launcher()),
                StartsWith("401 "));
    EXPECT_THAT(Get(url + "/api/v1/view/" + route, trusting + TokenOf(web), far.Launcher()),
                StartsWith("401 "));
  }
  EXPECT_THAT(Get(ApiOf(web) + "snapshots", {"-X", "POST"}, far.Launcher()), StartsWith("401 "));
  EXPECT_THAT(Get(ApiOf(web) + "quit", TokenOf(web) + Command{"-X", "POST"}, far.Launcher()),
              StartsWith("404 "));
}

TEST_F(Web, ServesOnLoopbackWithAFreshTokenAndNamesWhatIsWrong) {
  Record(2);
  const int pid = JsonOf({"report", history_}).at("processes").at(0).at("pid");
  WebView web({history_ + "@1", "--pid", StrCat(pid)});
  EXPECT_THAT(
      web.link(),
      testing::MatchesRegex(StrCat(
          "http://127\\.0\\.0\\.1:[0-9]+/#token=[0-9a-f]{32}&at=1&process=", pid, "-[0-9a-f]{8}")));
  EXPECT_NE(TokenOf(WebView({history_})), TokenOf(web));

  const auto ask = [&](const std::string& route) {
    return Get(ApiOf(web) + "view/" + route, TokenOf(web));
  };
  const std::string process = StrCat("?process=", pid, ".0");
  EXPECT_THAT(ask("sites"), HasSubstr("needs process="));
  EXPECT_THAT(ask("sites?process=1.0"), HasSubstr("has no process '1.0'"));
  EXPECT_THAT(ask("machine?at=999"), HasSubstr("there is no snapshot '999'"));
  EXPECT_THAT(ask("series" + process + "&start=noon"), HasSubstr("start must be a number"));
  EXPECT_THAT(ask("layout" + process + "&at=1"), HasSubstr("no single blocks"));

  const std::string port = StrCat(PortOf(ApiOf(web)));
  EXPECT_THAT(RunMlbpf({"web", history_, "--port", port}).err, HasSubstr("already in use"));
  EXPECT_EQ(RunMlbpf({"web", scratch_ / "missing.mlbpf"}).status, 125);
  web.Signal(SIGINT);
  EXPECT_EQ(web.Wait().status, 0);
}

}  // namespace
}  // namespace mlbpf::test
