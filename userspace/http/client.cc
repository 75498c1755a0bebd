#include "http/client.h"

#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/util.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/fd.h"
#include "http/answer_reader.h"

namespace mlbpf {
namespace {

// A server that hangs up must not end this process without a word.
class BrokenPipesIgnored {
 public:
  BrokenPipesIgnored() {
    sigemptyset(&pipe_);
    sigaddset(&pipe_, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_, &before_);
  }
  ~BrokenPipesIgnored() {
    const timespec no_wait{};
    sigtimedwait(&pipe_, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t pipe_;
  sigset_t before_;
};

absl::StatusOr<Fd> ConnectToAny(const HttpCall& call) {
  constexpr timeval kConnectTimeout = {10, 0};
  const int on = 1;
  for (const SocketAddress& address : call.sockets) {
    Fd connection(socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &kConnectTimeout, sizeof kConnectTimeout);
    if (connect(connection.get(), address.get(), address.size) != 0) continue;
    setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    evutil_make_socket_nonblocking(connection.get());
    return connection;
  }
  return absl::UnavailableError("cannot connect to " + call.address);
}

std::string RequestText(const HttpCall& call) {
  std::string text = call.method + " " + call.path;
  const char* separator = "?";
  for (const auto& [key, value] : call.parameters) {
    const std::unique_ptr<char, decltype(&free)> encoded(
        evhttp_uriencode(value.data(), std::ssize(value), /*space_to_plus=*/0), free);
    absl::StrAppend(&text, std::exchange(separator, "&"), key, "=", encoded.get());
  }
  text += " HTTP/1.1\r\nConnection: close\r\n";
  if (call.method != "GET") text += "Content-Length: 0\r\n";
  for (const auto& [name, value] : call.headers) absl::StrAppend(&text, name, ": ", value, "\r\n");
  return text + "\r\n";
}

class Exchange {
 public:
  explicit Exchange(const HttpCall& call) : call_(call) {}

  absl::StatusOr<HttpAnswer> Run(Fd connection) {
    const std::unique_ptr<event_base, decltype(&event_base_free)> loop(event_base_new(),
                                                                       event_base_free);
    if (loop == nullptr) return ErrnoError("cannot ask " + call_.address);
    const std::unique_ptr<bufferevent, decltype(&bufferevent_free)> stream(
        call_.transport->NewStream(loop.get(), connection.Release()), bufferevent_free);
    stream_ = stream.get();
    const timeval timeout = absl::ToTimeval(call_.timeout);
    bufferevent_set_timeouts(stream_, &timeout, &timeout);
    bufferevent_setcb(
        stream_, [](bufferevent*, void* self) { static_cast<Exchange*>(self)->OnData(); }, nullptr,
        [](bufferevent*, short what, void* self) { static_cast<Exchange*>(self)->OnEvent(what); },
        this);
    bufferevent_enable(stream_, EV_READ | EV_WRITE);
    if (!call_.transport->has_handshake()) Send();
    while (!result_ && event_base_loop(loop.get(), EVLOOP_ONCE) == 0) continue;
    RETURN_IF_ERROR(result_.value_or(NoAnswer()));
    return std::move(reader_.answer());
  }

 private:
  absl::Status NoAnswer() const {
    return absl::AbortedError(has_sent_ || has_timed_out_
                                  ? "the service on " + call_.address + " did not answer"
                                  : "the TLS handshake with " + call_.address + " failed");
  }

  void Send() {
    const std::string text = RequestText(call_);
    bufferevent_write(stream_, text.data(), text.size());
    has_sent_ = true;
  }

  void OnData() {
    if (result_) return;
    const AnswerReader::Progress progress = reader_.Read(bufferevent_get_input(stream_));
    const bool is_wanted =
        !call_.on_progress || !reader_.has_headers() || call_.on_progress(reader_.answer());
    if (progress == AnswerReader::Progress::kMalformed) result_ = NoAnswer();
    if (progress == AnswerReader::Progress::kDone || !is_wanted) result_ = absl::OkStatus();
  }

  void OnEvent(short what) {
    has_timed_out_ = (what & BEV_EVENT_TIMEOUT) != 0;
    if (what & BEV_EVENT_CONNECTED) {
      const absl::Status trusted = call_.transport->CheckPeer(stream_);
      if (trusted.ok()) return Send();
      result_ = trusted;
    }
    OnData();
    if (!result_)
      result_ = (what & BEV_EVENT_EOF) && reader_.EndsAtClose() ? absl::OkStatus() : NoAnswer();
  }

  const HttpCall& call_;
  bufferevent* stream_ = nullptr;
  bool has_sent_ = false;
  bool has_timed_out_ = false;
  AnswerReader reader_;
  std::optional<absl::Status> result_;
};

}  // namespace

absl::StatusOr<HttpAnswer> CallServer(const HttpCall& call) {
  const BrokenPipesIgnored ignored;
  ASSIGN_OR_RETURN(Fd connection, ConnectToAny(call));
  return Exchange(call).Run(std::move(connection));
}

}  // namespace mlbpf
