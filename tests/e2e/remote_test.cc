
#include <csignal>
#include <filesystem>
#include <optional>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/listening.h"
#include "tests/support/other_machine.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/tenants.h"
#include "tests/support/tmux.h"

namespace mlbpf::test::remote_test {
namespace {

using absl::StrCat;
using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

MATCHER_P2(Fails, status, words, "") {
  *result_listener << "status " << arg.status << ": " << arg.err;
  return arg.status == status && arg.err.find(words) != std::string::npos;
}

class Remote : public testing::Test {
 protected:
  void Start() {
    other_.emplace();
    service_.emplace(Attachment::AllPids{}, kOnlyWhatIsAdded + credentials_.Listen("0.0.0.0:7464"));
  }
  Outcome There(const Command& command) const { return Execute(other_->Launcher() + command); }
  Command Client(const Command& arguments) const {
    return Command{Mlbpf()} + arguments + credentials_.Connect(url_);
  }
  // The body, and then the status.
  std::string Curl(const std::string& method, const std::string& path, const Command& options) {
    return There(credentials_.Curl() + options +
                 Command{"-i", "-w", "%{http_code}", "-X", method, url_ + path})
        .out;
  }

  const Credentials credentials_{OtherMachine::kOwnAddress};
  const std::string url_ = StrCat("https://", OtherMachine::kOwnAddress, ":7464");
  std::optional<OtherMachine> other_;
  std::optional<Attachment> service_;
};

TEST_F(Remote, ClientCommandsWorkFromAnotherNetworkNamespaceOverTls) {
  if (!InOwnPidNamespace()) return;
  Start();
  Tenant tenant(*service_, "tenant");
  const std::string pid = StrCat(tenant.pid());
  tenant.Do("l");
  EXPECT_THAT(There(Client({"snapshot", "--name", "before"})).out,
              HasSubstr("--connect " + url_ + " --token-file " + credentials_.token()));
  tenant.Do("ll");
  EXPECT_EQ(There(Client({"snapshot"})).status, 0);

  const Outcome report = There(Client({"report", "--pid", pid, "--json", "-"}));
  ASSERT_EQ(report.status, 23) << report.err;
  EXPECT_EQ(SiteIn(Json::parse(report.out)["processes"][0], "lose_order")["live_bytes"], 3000);
  const Outcome diff = There(Client({"diff", "@before", "@last", "--pid", pid, "--json", "-"}));
  EXPECT_EQ(SiteIn(Json::parse(diff.out)["processes"][0], "lose_order")["live_bytes"], 2000);
  EXPECT_THAT(There(Client({"history"})).out, HasSubstr("before"));
  EXPECT_THAT(There(Client({"status"})).out, HasSubstr("most at lose_order"));
  EXPECT_THAT(There(Client({"export", "--format", "folded"})).out, HasSubstr("lose_order 3000"));

  const Tmux top(other_->Launcher() + Client({"top"}));
  top.AwaitText(" tenant\n");
  top.Press({"Enter"});
  top.AwaitText("lose_order (tenant.c:");

  EXPECT_EQ(There(Client({"ctl", "quit"})).out, "The service has stopped.\n");
  EXPECT_THAT(There(Client({"status"})), Fails(125, "cannot connect to " + url_));
  EXPECT_EQ(service_->Wait().status, 23);
}

TEST_F(Remote, EveryRouteRefusesAWrongTokenAndAnotherOrigin) {
  if (!InOwnPidNamespace()) return;
  Start();
  const Tenant tenant(*service_, "tenant");
  const std::string pid = StrCat("?pid=", tenant.pid());
  const std::string token = Credentials::kToken;
  const Command right = {"--oauth2-bearer", token};
  const std::pair<std::string, std::string> routes[] = {
      {"GET", "/api/v1/status"},        {"GET", "/api/v1/snapshots"},
      {"GET", "/api/v1/report"},        {"GET", "/api/v1/diff?from=1"},
      {"GET", "/api/v1/extract"},       {"GET", "/metrics"},
      {"GET", "/debug/pprof/heap"},     {"GET", "/debug/pprof/allocs"},
      {"GET", "/api/v1/events"},        {"POST", "/api/v1/snapshots"},
      {"POST", "/api/v1/remove" + pid}, {"POST", "/api/v1/add" + pid},
      {"POST", "/api/v1/quit"}};
  const auto refusal = [](const char* status) {
    return AllOf(EndsWith(status), Not(HasSubstr("Access-Control")));
  };
  for (const auto& [method, path] : routes) {
    SCOPED_TRACE(method + " " + path);
    EXPECT_THAT(Curl(method, path, {}), refusal("401"));
    EXPECT_THAT(Curl(method, path, {"--oauth2-bearer", token.substr(1) + "x"}), refusal("401"));
    EXPECT_THAT(Curl(method, path, right + Command{"-H", "Origin: https://other.example"}),
                refusal("403"));
    if (method == "POST") {
      EXPECT_THAT(Curl(method, path, {"--oauth2-bearer", Credentials::kReadToken}), refusal("403"));
    }
    if (path == "/api/v1/quit") {
      EXPECT_THAT(
          There({Mlbpf(), "status", "--connect", url_, "--token-file", credentials_.token()}),
          Fails(125, "is not trusted: self-signed"));
      EXPECT_THAT(
          There({Mlbpf(), "report", "--connect", url_, "--tls-ca", credentials_.certificate()}),
          Fails(125, "a token is needed"));
    }
    // The stream has no end of its own.
    Child admitted(other_->Launcher() + credentials_.Curl() + right +
                   Command{"-iN", "-H", "Origin: " + url_, "-X", method, url_ + path});
    admitted.AwaitOutput("\r\n\r\n");
    EXPECT_THAT(admitted.out(), testing::StartsWith("HTTP/1.1 200"));
  }
  EXPECT_THAT(service_->Wait().err, Not(HasSubstr(token)));
}

TEST(Listen, RefusesWhatIsUnsafeOrMalformedBeforeItRunsAnything) {
  const Credentials files;
  const Credentials others;
  const Command local = {"--listen", "127.0.0.1:0", "--token-file", files.token()};
  const std::pair<Command, std::string> cases[] = {
      {{"--listen", "127.0.0.1:0"}, "needs a token"},
      {{"--listen", "192.0.2.1:0", "--token-file", files.token()}, "--plain-http"},
      {{"--listen", "7464"}, "is not HOST:PORT"},
      {{"--listen", "localhost:65536"}, "is not HOST:PORT"},
      {{"--token-file", files.token()}, "need --listen"},
      {{"--wait-for-client"}, "needs --listen"},
      {{"--listen", "127.0.0.1:0", "--token-file", "/dev/null"}, "must hold a token"},
      {{"--listen", "127.0.0.1:0", "--token-file", files.key()}, "must hold a token"},
      {local + Command{"--tls-key", files.key()}, "needs --tls-cert"},
      {local + Command{"--tls-cert", files.key() + "x"}, "No such file"},
      {local + Command{"--tls-cert", files.certificate(), "--tls-key", others.key()}, "mismatch"}};
  for (const auto& [options, cause] : cases) {
    const Outcome outcome =
        Execute(Command{Mlbpf(), "run"} + options + Command{"--", "echo", "ran"});
    EXPECT_THAT(outcome, Fails(2, cause));
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_THAT(Execute({Mlbpf(), "status", "--connect", "ftp://x"}), Fails(2, "is not a URL"));
}

TEST(Listen, RunHoldsItsCommandUntilAClientWithTheTokenComes) {
  const Credentials files;
  const TempDir scratch;
  Child run(Command{"env", "TMPDIR=" + scratch.path(), Mlbpf(), "run", "--wait-for-client"} +
            files.Listen() + Command{"--", Program("service/tenant"), "tenant"});
  const std::string url = UrlOf(run);
  const auto ask = [&](const Command& arguments) {
    return Execute(Command{Mlbpf()} + arguments + files.Connect(url));
  };
  EXPECT_THAT(Execute(files.Curl() + Command{url + "/api/v1/status"}).out, HasSubstr("token"));
  const auto children = [&] {
    return Execute({"pgrep", "-P", StrCat(run.pid()), "-x", "tenant"}).out;
  };
  EXPECT_EQ(children() + run.out(), "");
  Child stream(files.Curl() +
               Command{"-N", "--oauth2-bearer", Credentials::kToken, url + "/api/v1/events"});
  run.AwaitStep();

  // The command inherits neither the port nor the server's deafness to SIGPIPE.
  const std::string proc = StrCat("/proc/", std::stoi(children()));
  for (const auto& fd : std::filesystem::directory_iterator(proc + "/fd")) {
    if (std::stoi(fd.path().filename()) <= 2) continue;
    EXPECT_THAT(std::filesystem::read_symlink(fd).string(), Not(HasSubstr("socket:")));
  }
  const auto ignored = [](const std::string& directory) {
    const std::string line = RunTool({"grep", "SigIgn", directory + "/status"}).at(0);
    return std::stoull(line.substr(line.find('\t')), nullptr, 16) >> (SIGPIPE - 1) & 1;
  };
  EXPECT_EQ(ignored(proc), ignored("/proc/self"));

  run.Send("l\n");
  run.AwaitStep();
  stream.AwaitOutput("\"lost_bytes\":1000");
  EXPECT_THAT(ask({"report"}).out, HasSubstr("LEAK  1,000 bytes in 10 blocks"));
  EXPECT_THAT(ask({"ctl", "add", "1"}), Fails(125, "only the service"));
  const Outcome end = run.Wait();
  EXPECT_EQ(end.status, 23);
  EXPECT_THAT(end.err, Not(HasSubstr(scratch.path())))
      << "the private history is nobody's business";
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  const Outcome streamed = stream.Wait();
  EXPECT_EQ(streamed.status, 0) << streamed.err;
  EXPECT_THAT(streamed.out, HasSubstr("\"ended\":true"));
}

TEST(Listen, RunThatIsStoppedWhileItWaitsRunsNothing) {
  const Credentials files;
  Child run(Command{Mlbpf(), "run", "--wait-for-client"} + files.Listen() +
            Command{"--", "echo", "ran"});
  run.AwaitOutput("when a client comes");
  run.Signal(SIGINT);
  const Outcome end = run.Wait();
  EXPECT_THAT(end, Fails(125, "the command did not run"));
  EXPECT_EQ(end.out, "");
}

// Without a limit on the stack, glibc gives a thread only 2 MiB.
TEST(Listen, AnOversizedRequestIsRefusedAndEndsNothing) {
  const Credentials files;
  Child run(Command{"prlimit", "--stack=2097152", Mlbpf(), "run", "--wait-for-client"} +
            files.Listen() + Command{"--", "echo", "ran"});
  const std::string url = UrlOf(run) + "/api/v1/status";
  const auto status_of = [&](const Command& request) {
    return Execute(files.Curl() + Command{"-o", "/dev/null", "-w", "%{http_code}"} + request).out;
  };
  const auto range = [](size_t size) { return "range: bytes=-" + std::string(size, '0') + "1"; };
  EXPECT_EQ(status_of({"-H", range(1000), url}), "401");
  EXPECT_EQ(status_of({"-H", "Cookie: " + std::string(8000, 'x'), url}), "401");
  const auto cut_off = testing::AnyOf("400", "000");
  EXPECT_THAT(status_of({"-H", range(8000), url}), cut_off);
  EXPECT_THAT(status_of({"-H", "Cookie: " + std::string(20000, 'x'), url}), cut_off);
  EXPECT_THAT(status_of({url + std::string(2000, 'x')}), cut_off);
  EXPECT_EQ(status_of({"--oauth2-bearer", Credentials::kToken, url}), "200");
  EXPECT_EQ(run.Wait().out, "ran\n");
}

TEST_F(Remote, TheConfigCanAllowPlainHttpOffLoopback) {
  if (!InOwnPidNamespace()) return;
  other_.emplace();
  const TempDir scratch;
  const std::string address = StrCat(OtherMachine::kOwnAddress, ":7464");
  ASSERT_TRUE(WriteFile(scratch / "mlbpf.toml",
                        StrCat("listen = '", address, "'\nplain-http = true\ntoken-file = '",
                               credentials_.token(), "'\n"))
                  .ok());
  Child service(ServiceIn(scratch) + kOnlyWhatIsAdded);
  EXPECT_EQ(UrlOf(service), "http://" + address);
  const Command status = {Mlbpf(), "status", "--connect", "http://" + address, "--token-file"};
  EXPECT_THAT(There(status + Command{credentials_.token()}).out, HasSubstr("has been running"));
  EXPECT_THAT(There(status + Command{credentials_.read_token()}), Fails(125, "the token is wrong"));
}

TEST(Listen, AttachServesItsOwnHistoryAndQuitsWhenAsked) {
  const Credentials files;
  const TempDir scratch;
  Child tenant({Program("service/tenant"), "tenant"});
  tenant.AwaitStep();
  Attachment attachment(tenant, {"--listen", "localhost:0", "--token-file", files.token(), "-o",
                                 scratch / "history", "--interval", "1h"});
  const Command connect = {"--connect", UrlOf(attachment.mlbpf()), "--token-file", files.token()};
  tenant.Send("l\n");
  tenant.AwaitStep();
  EXPECT_THAT(Execute(Command{Mlbpf(), "snapshot", "--name", "now"} + connect).out,
              HasSubstr("Saved snapshot 1."));
  EXPECT_THAT(Execute(Command{Mlbpf(), "report", "@now"} + connect).out, HasSubstr("lose_order"));
  EXPECT_EQ(Execute(Command{Mlbpf(), "ctl", "quit"} + connect).status, 0);
  EXPECT_EQ(attachment.Wait().status, 23);
  EXPECT_THAT(Execute({Mlbpf(), "report", scratch / "history@now"}).out, HasSubstr("lose_order"));
}

}  // namespace
}  // namespace mlbpf::test::remote_test
