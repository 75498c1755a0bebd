#include "service/routes.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <future>

#include "codec/api.h"
#include "gmock/gmock.h"
#include "http/server.h"
#include "report/json.h"
#include "service/control_socket.h"
#include "service/service_client.h"
#include "store/history_reader.h"
#include "store/history_writer.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
#include "tests/support/snapshots.h"
#include "tests/support/sockets.h"

namespace mlbpf::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Api : public testing::Test, public Controller {
 protected:
  void SetUp() override {
    HistoryWriter writer = HistoryWriter::Open(history_, {}).value();
    writer.Append(FullSnapshot(), false).value();
    writer.Append(SnapshotOf({ProcessOf({})}), true).value();
  }

  // Every client is given the access in `access_`.
  void Listen() {
    Fd listener = UnixSocketAt(path_, SOCK_STREAM | SOCK_NONBLOCK, bind);
    listen(listener.get(), SOMAXCONN);
    server_.emplace(std::move(listener),
                    std::make_unique<PeerPolicy>([this](int) { return access_.load(); }),
                    HttpServer::Options{.headers = VersionHeaders()});
    AddApiRoutes(
        *server_, [this] { return Status(); }, *this);
    ASSERT_TRUE(server_->Start().ok());
  }

  std::string Ask(const std::string& request) const { return AskOverHttp(path_, request); }

  ServiceStatus Status() const {
    return {.history_path = history_, .latest = std::make_shared<Snapshot>(latest_)};
  }
  absl::StatusOr<int64_t> TakeSnapshot(const std::string& name) override {
    name_ = name;
    return ++controlled_;
  }
  absl::Status Add(pid_t) override { return Quit(); }
  absl::Status Remove(pid_t pid) override {
    return WithHint(absl::NotFoundError("no pid " + std::to_string(pid)), "Look again.");
  }
  absl::Status Quit() override { return TakeSnapshot("").status(); }

  TempDir scratch_;
  const std::string history_ = scratch_ / "history.mlbpf";
  const std::string path_ = scratch_ / "socket";
  const ServiceClient client_{path_};
  Snapshot latest_;
  std::string name_;
  std::atomic<Access> access_ = Access::kControl;
  std::atomic<int> controlled_ = 0;
  std::optional<HttpServer> server_;
};

constexpr const char* kReadingRoutes[] = {"status", "snapshots", "report", "diff?from=1",
                                          "extract"};
constexpr const char* kControlRoutes[] = {"snapshots", "add?pid=7", "remove?pid=7", "quit"};

TEST(AccessOf, RootControlsTheGroupReadsAndOthersGetNothing) {
  EXPECT_EQ(AccessOf({0, {0}}, 0, {}), Access::kControl);
  EXPECT_EQ(AccessOf({1000, {1000}}, 1000, 77), Access::kControl);
  EXPECT_EQ(AccessOf({1000, {5, 77, 1000}}, 0, 77), Access::kRead);
  EXPECT_EQ(AccessOf({77, {0, 1000}}, 0, 77), Access::kNone);
  EXPECT_EQ(AccessOf({1000, {0}}, 0, {}), Access::kNone);
}

TEST_F(Api, ReadersControlNothingAndOthersReadNothing) {
  Listen();
  for (const Access access : {Access::kRead, Access::kNone}) {
    access_ = access;
    for (const std::string route : kReadingRoutes) {
      EXPECT_THAT(Ask("GET /api/v1/" + route),
                  StartsWith(access == Access::kRead ? "HTTP/1.1 200" : "HTTP/1.1 403"));
    }
    for (const std::string route : kControlRoutes) {
      EXPECT_THAT(Ask("POST /api/v1/" + route), StartsWith("HTTP/1.1 403"));
      EXPECT_THAT(Ask("POST /api/v1/" + route + " HTTP/1.1\r\nmlbpf-access: 2\r\nX:"),
                  StartsWith("HTTP/1.1 403"));
    }
  }
  EXPECT_EQ(controlled_, 0);
  access_ = Access::kControl;
  EXPECT_THAT(Ask("POST /api/v1/quit"), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(controlled_, 1);
}

TEST_F(Api, TheClientSeesWhatTheFileHolds) {
  Listen();
  HistoryReader file = HistoryReader::Open(history_).value();
  EXPECT_EQ(RenderHistoryJson(client_.List().value()), RenderHistoryJson(file.List().value()));
  EXPECT_EQ(RenderJson(client_.Load(1, true).value(), {.show_allocs = true}),
            RenderJson(file.Load(1, true).value(), {.show_allocs = true}));
  EXPECT_THAT(Ask("GET /api/v1/report?at=first"),
              testing::EndsWith(RenderJson(file.Load(1, false).value())));
}

TEST_F(Api, NamesAndErrorsArriveWhole) {
  Listen();
  EXPECT_EQ(client_.TakeSnapshot("a b+c&d=é%41/#?").value(), 1);
  EXPECT_EQ(name_, "a b+c&d=é%41/#?");
  const absl::Status refused = client_.Remove(7);
  EXPECT_EQ(refused, WithHint(absl::NotFoundError("no pid 7"), "Look again."));
}

TEST_F(Api, BadRequestsAreRefusedWithTheirCause) {
  Listen();
  for (const auto& [request, cause] : {std::pair("POST /api/v1/add?pid=0", "not '0'"),
                                       {"POST /api/v1/add?pid=-1", "not '-1'"},
                                       {"POST /api/v1/add", "pid must be"},
                                       {"GET /api/v1/report?when=1", "no parameter 'when'"},
                                       {"GET /api/v1/report?at=99", "no snapshot '99'"},
                                       {"GET /api/v1/report?pid=99", "no process with pid 99"},
                                       {"GET /api/v1/diff", "needs from"},
                                       {"GET /api/v1/quit", "no route GET"},
                                       {"GET /api/v2/status", "under /api/v1/"},
                                       {"GET /api/v1/report?at", "malformed"},
                                       {"hello", "Bad Request"}}) {
    EXPECT_THAT(Ask(request), testing::AllOf(StartsWith("HTTP/1.1 4"), HasSubstr(cause)));
  }
  EXPECT_THAT(Ask("POST /api/v1/quit HTTP/1.1\r\nX: " + std::string(1 << 20, 'x')),
              Not(HasSubstr("200")));
  EXPECT_EQ(controlled_, 0);
}

TEST_F(Api, AnswersWithMoreDescriptorsOpenThanSelectKnows) {
  rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  std::vector<Fd> many;
  while (many.empty() || many.back().get() <= FD_SETSIZE)
    many.push_back(OpenFile("/dev/null", O_RDONLY).value());
  Listen();
  EXPECT_THAT(Ask("GET /api/v1/status"), StartsWith("HTTP/1.1 200"));
}

TEST_F(Api, StatusRanksProblemsAndKeepsNamesAsText) {
  const auto losing = [](int pid, int64_t bytes) {
    Process process =
        ProcessOf({JudgedSite(StackOf({{"draft", 17}}), {1, bytes}, Verdict::kDefinitelyLost)});
    process.key.pid = pid;
    process.command = "a\x1b[2J\n\xff";
    return process;
  };
  latest_ = SnapshotOf({ProcessOf({}), losing(1, 10), losing(2, 20)});
  Listen();
  EXPECT_THAT(
      StatusText(client_.StatusJson().value()).value(),
      HasSubstr("2 processes with findings:\n  a\\x1b[2J\\x0a\ufffd (pid 2), exact: 20 bytes "
                "lost, most at draft (billing.cc:17)\n"));
  EXPECT_FALSE(StatusText("{}").ok());
}

TEST_F(Api, TheSocketReplacesOnlyADeadOne) {
  const auto refusal = [&] {
    return std::string(ControlSocket::Create(path_, {}).status().message());
  };
  ASSERT_TRUE(WriteFile(path_, "mine").ok());
  EXPECT_THAT(refusal(), HasSubstr("is not a socket"));
  EXPECT_EQ(ReadFile(path_).value(), "mine");
  unlink(path_.c_str());
  Fd other = UnixSocketAt(path_, SOCK_STREAM, bind);
  listen(other.get(), 1);
  EXPECT_THAT(refusal(), HasSubstr("another program is using"));
  other.Reset();
  EXPECT_EQ(refusal(), "");
  EXPECT_THAT(std::string(ControlSocket::Create(std::string(200, 'x'), {}).status().message()),
              HasSubstr("at most 107 bytes"));
}

}  // namespace
}  // namespace mlbpf::test
