#include "http/server.h"

#include <sys/socket.h>

#include <cstring>

#include "gmock/gmock.h"
#include "http/answer_reader.h"
#include "http/client.h"
#include "tests/support/child.h"
#include "tests/support/paths.h"
#include "tests/support/sockets.h"

namespace mlbpf::test {
namespace {

class Everyone : public AccessPolicy {
  std::string PartyOf(int) const override { return ""; }
  absl::Status Admit(int, const HttpRequest&, bool) const override { return absl::OkStatus(); }
};

class Http : public testing::Test {
 protected:
  static constexpr absl::Duration kNever = absl::Hours(1);

  void Listen(HttpLimits limits) {
    Fd listener = UnixSocketAt(path_, SOCK_STREAM | SOCK_NONBLOCK, bind);
    listen(listener.get(), SOMAXCONN);
    server_.emplace(std::move(listener), std::make_unique<Everyone>(),
                    HttpServer::Options{.limits = limits});
    server_->Get("/large", {},
                 [this](const HttpRequest&) { return ++started_, std::string(8 << 20, 'x'); });
    server_->Get("/slow", {}, [this](const HttpRequest&) {
      ++started_;
      while (!may_answer_) absl::SleepFor(absl::Milliseconds(1));
      return "late";
    });
    server_->Post("/echo", {"text"},
                  [](const HttpRequest& request) { return request.Get("text"); });
    server_->GetStream(
        "/stream", [this] { return ++started_, [] { return std::string(1 << 16, 'x'); }; },
        "text/plain");
    ASSERT_TRUE(server_->Start().ok());
  }

  Fd Send(const std::string& bytes) const {
    Fd connection = ConnectTo(path_);
    EXPECT_TRUE(WriteAll(connection.get(), bytes).ok());
    return connection;
  }
  Fd Ask(const std::string& path) const { return Send("GET " + path + " HTTP/1.1\r\n\r\n"); }

  absl::StatusOr<HttpAnswer> Echo(const std::string& text) const {
    const Transport plain;
    const sockaddr_un address = UnixAddress(path_).value();
    SocketAddress socket = {.size = sizeof address};
    std::memcpy(&socket.storage, &address, sizeof address);
    return CallServer({.sockets = {socket},
                       .transport = &plain,
                       .method = "POST",
                       .path = "/echo",
                       .parameters = {{"text", text}},
                       .timeout = absl::Minutes(1)});
  }

  void AwaitConnections(size_t count) const {
    Await("that many connections", [&] { return server_->connections() == count; });
  }

  const TempDir scratch_;
  const std::string path_ = scratch_ / "socket";
  std::atomic<int> started_ = 0;
  std::atomic<bool> may_answer_ = false;
  std::optional<HttpServer> server_;
};

TEST_F(Http, CutsOffASilentATricklingAndADeafClient) {
  Listen({.to_ask = absl::Seconds(1), .to_take_answer = absl::Milliseconds(100)});
  const Fd deaf = Ask("/large");
  const Fd deaf_to_stream = Ask("/stream");
  const Fd silent = Send("");
  const Fd trickling = Send("");
  int sent = 0;
  Await("the end of the trickle",
        [&] { return ++sent, send(trickling.get(), "G", 1, MSG_NOSIGNAL) < 0; });
  EXPECT_LT(sent, HttpLimits().request_bytes);
  AwaitConnections(0);
}

TEST_F(Http, StalledClientsDelayNeitherOthersNorTheEnd) {
  Listen({.to_ask = kNever, .to_take_answer = kNever});
  std::vector<Fd> stalled;
  for (const char* path : {"/large", "/stream", "/slow"}) stalled.push_back(Ask(path));
  while (stalled.size() < 63) stalled.push_back(Send(""));
  EXPECT_EQ(Echo("a b+c&d=%41").value().body, "a b+c&d=%41");
  may_answer_ = true;
  server_.reset();
  EXPECT_THAT(ReadToEnd(stalled[2]), testing::EndsWith("late"));
  EXPECT_TRUE(absl::IsUnavailable(Echo("").status()));
}

TEST_F(Http, HangsUpOnConnectionsPastTheLimitAndRunsNothingForThem) {
  Listen({.to_ask = kNever, .connections_of_one_party = 2});
  std::vector<Fd> admitted;
  while (admitted.size() < 2) admitted.push_back(Send(""));
  for (int i = 0; i < 100; ++i) EXPECT_EQ(AskOverHttp(path_, "GET /large"), "");
  EXPECT_EQ(started_, 0);
  admitted.clear();
  AwaitConnections(0);
  EXPECT_TRUE(Echo("").ok());
}

TEST_F(Http, DeafClientsCannotHoldMoreMemoryThanTheLimit) {
  Listen({.to_take_answer = kNever,
          .answer_bytes = 10 << 20,
          .to_pause_when_full = absl::Milliseconds(50)});
  std::vector<Fd> deaf;
  while (deaf.size() < 6) deaf.push_back(Ask("/large"));
  Await("all but two to be cut off", [&] { return started_ == 6 && server_->connections() <= 2; });
}

TEST_F(Http, AnswersAClientThatClosesItsSideAndOutlivesThoseThatGo) {
  Listen({});
  const Fd patient = Ask("/slow");
  shutdown(patient.get(), SHUT_WR);
  for (const char* path : {"/slow", "/stream", "/large"}) Ask(path);
  const Fd talkative = Ask("/slow");
  Await("the handlers", [&] { return started_ == 5; });
  ASSERT_TRUE(WriteAll(talkative.get(), "GET /slow HTTP/1.1\r\n\r\n").ok());
  may_answer_ = true;
  EXPECT_THAT(ReadToEnd(patient), testing::EndsWith("late"));
  AwaitConnections(0);
  EXPECT_EQ(started_, 5);
}

TEST_F(Http, HangsUpOnAChunkSizeWithoutEnd) {
  Listen({.to_ask = kNever});
  const Fd endless = Send("POST /echo HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
  const std::string digits(4096, '0');
  size_t sent = 0;
  while (sent < 64 << 20 && send(endless.get(), digits.data(), digits.size(), MSG_NOSIGNAL) > 0)
    sent += digits.size();
  EXPECT_LT(sent, 8 << 20);
  AwaitConnections(0);
}

TEST_F(Http, TakesParametersFromAForm) {
  Listen({});
  EXPECT_THAT(
      ReadToEnd(Send("POST /echo HTTP/1.1\r\nContent-Type: application/x-www-form-urlencoded\r\n"
                     "Content-Length: 8\r\n\r\ntext=a+b")),
      testing::EndsWith("\r\n\r\na b"));
}

TEST(AnswerReader, ReadsEachFramingByteByByte) {
  using Progress = AnswerReader::Progress;
  const std::pair<std::string, Progress> cases[] = {
      {"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello", Progress::kDone},
      {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3;x\r\nllo\r\n0\r\n",
       Progress::kDone},
      {"HTTP/1.0 200 OK\r\n\r\nhello", Progress::kNeedsMore},
      {"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\nzz\r\n",
       Progress::kMalformed}};
  for (const auto& [bytes, expected] : cases) {
    AnswerReader reader;
    const std::unique_ptr<evbuffer, decltype(&evbuffer_free)> input(evbuffer_new(), evbuffer_free);
    Progress progress = Progress::kNeedsMore;
    for (const char byte : bytes) {
      ASSERT_EQ(progress, Progress::kNeedsMore) << bytes;
      evbuffer_add(input.get(), &byte, 1);
      progress = reader.Read(input.get());
    }
    EXPECT_EQ(progress, expected) << bytes;
    EXPECT_EQ(reader.answer().body, "hello");
  }
}

}  // namespace
}  // namespace mlbpf::test
