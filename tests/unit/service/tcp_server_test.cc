#include "service/tcp_server.h"

#include <poll.h>

#include <atomic>

#include "codec/api.h"
#include "gmock/gmock.h"
#include "http/address.h"
#include "http/server.h"
#include "http/token_policy.h"
#include "service/routes.h"
#include "service/service_client.h"
#include "tests/support/listening.h"
#include "tests/support/sockets.h"

namespace mlbpf::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

class Tcp : public testing::Test, public Controller {
 protected:
  void Listen(bool tls) {
    listener_ = OpenTcpServer({.address = "127.0.0.1:0",
                               .token = "secret",
                               .certificate_path = tls ? files_.certificate() : "",
                               .key_path = tls ? files_.key() : ""})
                    .value();
    AddApiRoutes(
        *listener_, [this] { return Status(); }, *this);
    listener_->Get("/large", {}, [](const HttpRequest&) { return std::string(8 << 20, 'x'); });
    listener_->GetPublic(
        "/page", [](const HttpRequest&) { return "<html>"; }, "text/html");
    ASSERT_TRUE(listener_->Start().ok());
  }

  ServiceClient Client() const { return ClientFor(listener_->url()); }
  ServiceClient ClientFor(const std::string& url) const {
    return ServiceClient(Endpoint{url, "secret", files_.certificate()});
  }
  Fd Connect() const { return ConnectToLoopback(PortOf(listener_->url())); }
  std::string Ask(const std::string& headers, const std::string& line = "GET /api/v1/status") {
    const Fd connection = Connect();
    const std::string bytes = line + " HTTP/1.1\r\n" + headers + "\r\n\r\n";
    send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    return ReadToEnd(connection);
  }

  ServiceStatus Status() const {
    return {.latest = std::make_shared<Snapshot>(
                Snapshot{.number = snapshots_, .monotonic_ns = static_cast<uint64_t>(snapshots_)})};
  }
  absl::StatusOr<int64_t> TakeSnapshot(const std::string&) override { return ++snapshots_; }
  absl::Status Add(pid_t) override { return Quit(); }
  absl::Status Remove(pid_t) override { return Quit(); }
  absl::Status Quit() override { return absl::UnimplementedError("not in this test"); }

  const Credentials files_;
  std::atomic<int64_t> snapshots_ = 1;
  std::unique_ptr<HttpServer> listener_;
};

TEST_F(Tcp, AdmitsOnlyTheTokenFromItsOwnOriginAndHost) {
  Listen(/*tls=*/false);
  const std::string token = "Authorization: Bearer secret\r\n";
  const std::string host = "Host: localhost:1";
  const std::pair<std::string, const char*> cases[] = {
      {token + host, "200"},
      {token + "Host: [::1]:1", "200"},
      {token + host + "\r\nOrigin: http://localhost:1\r\nSec-Fetch-Site: same-origin", "200"},
      {"Authorization: basic YW55OnNlY3JldA==\r\n" + host, "200"},
      {"Authorization: Basic YW55Og==\r\n" + host, "401"},
      {"Authorization: Bearer\r\n" + host, "401"},
      {"Authorization: Bearer secre\r\n" + host, "401"},
      {"Authorization: Bearer secrets\r\n" + host, "401"},
      {"Mlbpf-Access: 2\r\n" + host, "401"},
      {token + host + "\r\nOrigin: http://localhost:2", "403"},
      {token + host + "\r\nOrigin: null", "403"},
      {token + host + "\r\nSec-Fetch-Site: same-site", "403"},
      {token + "Host: rebound.example\r\nOrigin: http://rebound.example", "403"},
      {token + "Host: 127.0.0.1.example", "403"}};
  for (const auto& [headers, status] : cases) {
    EXPECT_THAT(Ask(headers), StartsWith(std::string("HTTP/1.1 ") + status)) << headers;
  }
  EXPECT_THAT(Ask(host, "GET /no/such/route"), StartsWith("HTTP/1.1 401"));
  EXPECT_THAT(Ask(host, "GET /page"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(Ask(host + "\r\nOrigin: http://other.example", "OPTIONS /api/v1/quit"),
              AllOf(StartsWith("HTTP/1.1 403"), testing::Not(HasSubstr("Access-Control"))));
}

TEST_F(Tcp, AVersionMismatchNamesBothVersionsOnBothSides) {
  Listen(/*tls=*/false);
  SocketAddress address = ResolveHost({"127.0.0.1"}, false)->front();
  Fd socket = ListenOnTcp(address, "").value();
  HttpServer newer(std::move(socket), std::make_unique<TokenPolicy>(TokenPolicy::Options{"secret"}),
                   {.headers = {{kVersionHeader, "7.1.0"}, {kApiVersionHeader, "2"}}});
  ASSERT_TRUE(newer.Start().ok());
  EXPECT_THAT(
      ClientFor("http://" + address.Numeric().ToString()).StatusJson().status().ToString(),
      HasSubstr("mlbpf 7.1.0 with API v2, but this is mlbpf " MLBPF_VERSION " with API v1"));
  EXPECT_THAT(Client().Request("GET", "/api/v2/status").value().body,
              HasSubstr("API v2, but this is mlbpf " MLBPF_VERSION " with API v1"));
}

TEST_F(Tcp, TlsCarriesALargeAnswerAndOnlyToTheHostOfTheCertificate) {
  Listen(/*tls=*/true);
  EXPECT_EQ(Client().Request("GET", "/large").value().body.size(), 8 << 20);
  const std::string port = std::to_string(PortOf(listener_->url()));
  EXPECT_THAT(ClientFor("https://localhost:" + port).StatusJson().status().ToString(),
              HasSubstr("it is for another host"));
  EXPECT_THAT(HintOf(ClientFor("http://127.0.0.1:" + port).StatusJson().status()),
              HasSubstr("https://"));
}

TEST_F(Tcp, CutsOffAHandshakeThatStallsAndAnswersOthersMeanwhile) {
  Listen(/*tls=*/true);
  const Fd silent = Connect();
  const Fd stalled = Connect();
  ASSERT_TRUE(WriteAll(stalled.get(), "\x16\x03\x01").ok());
  EXPECT_TRUE(Client().StatusJson().ok());
  for (const Fd* connection : {&silent, &stalled}) {
    pollfd end = {connection->get(), POLLRDHUP};
    EXPECT_EQ(poll(&end, 1, 60'000), 1);
  }
}

TEST_F(Tcp, TheStreamTellsOfEachSnapshotSendsHeartbeatsAndEndsWithTheServer) {
  Listen(/*tls=*/true);
  std::vector<std::string> events;
  const absl::Status end = Client().Follow([&](const std::string& status) {
    if (status.empty() && events.size() != 2) return true;
    events.push_back(status);
    if (events.size() == 1) ++snapshots_;
    if (events.size() == 3) listener_.reset();
    return true;
  });
  EXPECT_THAT(events,
              testing::ElementsAre(HasSubstr("\"snapshot\":1"), HasSubstr("\"snapshot\":2"), ""));
  EXPECT_THAT(end.ToString(), HasSubstr("lost the connection"));
}

}  // namespace
}  // namespace mlbpf::test
