#include "server/http_server.h"

#include <poll.h>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "server/protocol.h"

namespace mlbpf {
namespace {

// Only this file sets it: what a client sends under that name is dropped.
constexpr char kAccessHeader[] = "Mlbpf-Access";

absl::Duration SinceBoot() { return absl::Nanoseconds(MonotonicNanos()); }

class LimitedStream : public httplib::Stream {
 public:
  LimitedStream(int connection, int stop_fd, const HttpLimits& limits)
      : connection_(connection),
        stop_fd_(stop_fd),
        limits_(limits),
        ask_by_(SinceBoot() + limits.to_ask),
        room_(limits.request_bytes) {}

  bool is_readable() const override { return Wait(POLLIN, ask_by_); }
  bool is_writable() const override { return true; }

  ssize_t read(char* bytes, size_t size) override {
    if (room_ == 0 || !is_readable()) return -1;
    const ssize_t count = recv(connection_, bytes, std::min(size, room_), MSG_DONTWAIT);
    if (count > 0) room_ -= count;
    return count;
  }

  ssize_t write(const char* bytes, size_t size) override {
    // The time that the service took to make the answer is not the client's.
    if (!take_by_) take_by_ = SinceBoot() + limits_.to_take_answer;
    for (size_t sent = 0; sent < size;) {
      if (!Wait(POLLOUT, *take_by_)) return -1;
      const ssize_t count =
          send(connection_, bytes + sent, size - sent, MSG_DONTWAIT | MSG_NOSIGNAL);
      if (count < 0) return -1;
      sent += count;
    }
    return static_cast<ssize_t>(size);
  }

  void get_remote_ip_and_port(std::string&, int&) const override {}
  void get_local_ip_and_port(std::string&, int&) const override {}
  // The library asks only to compare it with FD_SETSIZE.
  socket_t socket() const override { return INVALID_SOCKET; }

 private:
  bool Wait(short event, absl::Duration deadline) const {
    const absl::Duration left = deadline - SinceBoot();
    if (left <= absl::ZeroDuration()) return false;
    pollfd sources[] = {{connection_, event}, {stop_fd_, POLLIN}};
    const timespec wait = absl::ToTimespec(left);
    TEMP_FAILURE_RETRY(ppoll(sources, std::size(sources), &wait, nullptr));
    return sources[0].revents != 0;
  }

  const int connection_;
  const int stop_fd_;
  const HttpLimits& limits_;
  const absl::Duration ask_by_;
  std::optional<absl::Duration> take_by_;
  size_t room_;
};

absl::Status CheckAccess(const httplib::Request& request) {
  const auto access = static_cast<Access>(std::stoi(request.get_header_value(kAccessHeader)));
  if (access == Access::kNone) {
    return absl::PermissionDeniedError("only root and the service's group may ask it");
  }
  if (access == Access::kSteer || request.method == "GET") return absl::OkStatus();
  return WithHint(absl::PermissionDeniedError("only root may steer the service"),
                  "Run it with sudo.");
}

}  // namespace

HttpServer::HttpServer(HttpLimits limits) : limits_(limits) {
  set_pre_routing_handler([](const httplib::Request& request, httplib::Response& response) {
    const absl::Status allowed = CheckAccess(request);
    if (allowed.ok()) return HandlerResponse::Unhandled;
    AnswerWithError(allowed, response);
    return HandlerResponse::Handled;
  });
  set_error_handler([](const httplib::Request& request, httplib::Response& response) {
    if (!response.body.empty()) return;
    const std::string message =
        response.status == 404 ? absl::StrCat("there is no route ", request.method, " ",
                                              request.path, "; this service's are under ", kApiRoot)
                               : "the request is malformed, too large or too slow";
    response.set_content(ErrorBody(absl::UnknownError(message)), kJsonType);
  });
}

void HttpServer::Serve(int connection, Access access, int stop_fd) {
  LimitedStream stream(connection, stop_fd, limits_);
  bool closed = false;
  process_request(stream, /*close_connection=*/true, closed, [access](httplib::Request& request) {
    request.headers.erase(kAccessHeader);
    request.set_header(kAccessHeader, std::to_string(static_cast<int>(access)));
    // Else the library waits for a body, which `curl -X POST` neither sends nor announces.
    if (!request.has_header("Content-Length")) request.set_header("Content-Length", "0");
    // A client must not make the service spend time on packing or unpacking.
    for (const char* name : {"Accept-Encoding", "Content-Encoding"}) request.headers.erase(name);
    request.ranges.clear();
  });
}

void AnswerWithError(const absl::Status& error, httplib::Response& response) {
  response.status = HttpStatusOf(error);
  response.set_content(ErrorBody(error), kJsonType);
}

}  // namespace mlbpf
