// A stripped program is recorded on one day, and named on another.
#include <sched.h>

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/support/capture.h"
#include "tests/support/child.h"
#include "tests/support/listening.h"
#include "tests/support/paths.h"
#include "tests/support/pid_namespace.h"
#include "tests/support/toolchain.h"

namespace mlbpf::test::later_names_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class LaterNames : public testing::Test {
 protected:
  void SetUp() override {
    // With its functions exported, a frame is stored with a name but without a line.
    const std::string program =
        Compile({"g++", "-g", "-rdynamic"}, "reports/containers.cc", dir_ / "shop");
    std::filesystem::create_directory(symbols_);
    RunTool({"objcopy", "--only-keep-debug", program, symbols_ + "/shop.debug"});
    RunTool({"strip", program});
    ASSERT_EQ(Execute({Mlbpf(), "run", "-o", history_, "--", "true"}).status, 0);
    ASSERT_EQ(Execute({Mlbpf(), "run", "-o", history_, "--", program}).status, 23);
    std::filesystem::remove(program);
  }

  const TempDir dir_;
  const std::string symbols_ = dir_ / "symbols";
  const std::string history_ = dir_ / "shop.mlbpf";
  const std::string line_ =
      absl::StrCat("containers.cc:", LineOf("reports/containers.cc", "index"));
};

TEST_F(LaterNames, EveryReaderOfAHistoryTakesThemFromADebugDir) {
  const Json stored =
      Json::parse(Execute({Mlbpf(), "report", history_, "--show-allocs", "--json", "-"}).out);
  const Report report{.json = stored};
  const std::string address = SitesIn(report.process(), "main").at(0)["blocks"][0]["address"];
  const std::string before = ReadFile(history_, 1 << 24).value();
  for (const Command& command : std::vector<Command>{{"report", history_},
                                                     {"diff", history_ + "@first", history_},
                                                     {"show", address, history_},
                                                     {"export", history_, "--format", "html"}}) {
    EXPECT_THAT(Execute(Command{Mlbpf()} + command).out, Not(HasSubstr("containers.cc")))
        << command[0];
    EXPECT_THAT(Execute(Command{Mlbpf()} + command + Command{"--debug-dir", symbols_}).out,
                HasSubstr(command[0] == "show" ? "containers.cc:" : line_))
        << command[0];
  }

  Child web({Mlbpf(), "web", history_, "--debug-dir", symbols_});
  web.AwaitOutput("open that link");
  const std::string link = web.out();
  const std::string route = link.substr(0, link.find('#')) + "api/v1/view/machine";
  EXPECT_THAT(Execute({"curl", "-s", "--noproxy", "*", "--oauth2-bearer",
                       link.substr(link.find('=') + 1, 32), route})
                  .out,
              HasSubstr(line_));
  EXPECT_EQ(ReadFile(history_, 1 << 24).value(), before);
}

TEST_F(LaterNames, TheFileOfAnotherBuildIsRefused) {
  Compile({"g++", "-g", "-O1"}, "reports/containers.cc", symbols_ + "/shop.debug");
  const Outcome outcome = Execute({Mlbpf(), "report", history_, "--debug-dir", symbols_});
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("lose_index"), Not(HasSubstr("containers.cc"))));
  EXPECT_THAT(outcome.err, HasSubstr("shop.debug is refused: it has build id"));
  EXPECT_EQ(outcome.status, 23);
}

// A socket on loopback whose connections nobody answers.
struct SilentServer {
  SilentServer() {
    sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(fd.get(), generic, size) != 0 || listen(fd.get(), 16) != 0 ||
        getsockname(fd.get(), generic, &size) != 0) {
      throw std::runtime_error("cannot listen");
    }
    url = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
  }

  Fd fd{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string url;
};

class Debuginfod : public LaterNames {
 protected:
  // Each call has an empty cache.
  Command With(const std::string& url) {
    return {"env", "no_proxy=*", "DEBUGINFOD_URLS=" + url,
            absl::StrCat("DEBUGINFOD_CACHE_PATH=", dir_ / "cache", ++caches_)};
  }

  int caches_ = 0;
};

// The server listens on every address, so it gets a network of its own.
TEST_F(Debuginfod, NamesAHistoryAndATraceButTheServiceOnlyIfItIsToldTo) {
  if (!InOwnPidNamespace()) return;
  ASSERT_EQ(unshare(CLONE_NEWNET), 0);
  RunTool({"ip", "link", "set", "lo", "up"});
  const Child server({"debuginfod", "-F", "-d", ":memory:", "-p", "8002", symbols_});
  const std::string url = "http://127.0.0.1:8002";
  Await("the server's names", [&] {
    return Execute(With(url) + Command{Mlbpf(), "report", history_}).out.find(line_) !=
           std::string::npos;
  });
  const std::string program =
      Compile({"g++", "-g", "-rdynamic"}, "reports/containers.cc", dir_ / "shop");
  RunTool({"strip", program});
  EXPECT_THAT(Execute(With(url) + Command{Mlbpf(), "run", "--", program}).err, HasSubstr(line_));

  for (const bool is_told : {false, true}) {
    const TempDir files;
    Child service(With(url) + ServiceIn(files) + ExcludeThisProgram() +
                  Command{"--include", "name:sleeper"} +
                  (is_told ? Command{"--debuginfod-urls", url} : Command{}));
    service.AwaitOutput("Watching every process");
    std::filesystem::copy("/bin/cat", files / "sleeper");
    Child stripped({files / "sleeper", "-", "/dev/null"});
    const Command connect = {"--connect", files / "mlbpf.sock"};
    Await("its trace", [&] {
      return Execute(Command{Mlbpf(), "ctl", "add", absl::StrCat(stripped.pid())} + connect)
                 .status == 0;
    });
    stripped.Wait();
    RunTool(Command{Mlbpf(), "snapshot"} + connect);
    EXPECT_EQ(std::filesystem::exists(absl::StrCat(dir_ / "cache", caches_)), is_told);
  }
}

TEST_F(Debuginfod, AServerThatIsDownOrSilentIsGivenUp) {
  const auto expect_given_up = [&](const std::string& url, const char* note) {
    const Outcome outcome = Execute(With(url) + Command{Mlbpf(), "report", history_});
    EXPECT_EQ(outcome.status, 23);
    EXPECT_THAT(outcome.out, HasSubstr("lose_index"));
    EXPECT_THAT(outcome.err, HasSubstr(note));
    // The client's own limit is 90 s for each file.
    EXPECT_LT(outcome.seconds, 45);
  };
  SilentServer server;
  expect_given_up(server.url, "the debuginfod server is down or too slow");
  server.fd.Reset();
  expect_given_up(server.url, "cannot ask the debuginfod server");
}

TEST_F(LaterNames, TheReportSaysWhichFileLacksThemAndWhatToDo) {
  EXPECT_THAT(
      Execute({Mlbpf(), "report", history_}).out,
      HasSubstr(" are missing for " + dir_ / "shop" + ". Build it with -g, or pass --debug-dir"));
  EXPECT_THAT(Execute({Mlbpf(), "report", history_, "--debug-dir", symbols_}).out,
              Not(HasSubstr(" are missing for")));
}

}  // namespace
}  // namespace mlbpf::test::later_names_test
