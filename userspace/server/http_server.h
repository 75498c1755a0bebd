// Answers HTTP on connections that something else has accepted, within limits on time and size.
// cpp-httplib's own sockets are not used: they have no limit on a whole request, and they refuse
// descriptors above 1,023, of which a service that watches every process has many.
#pragma once

#include <httplib.h>

#include <optional>
#include <set>

#include "server/gate.h"
#include "server/limited_stream.h"

namespace mlbpf {

// Routes are added as to any httplib::Server. GET needs Access::kRead, and the rest kSteer.
// Making one sets SIGPIPE to be ignored.
class HttpServer : public httplib::Server {
 public:
  // With a gate, a request's access comes from its token.
  explicit HttpServer(HttpLimits limits = {}, std::optional<Gate> gate = {});

  // For a file of a page, which holds no data: a browser sends no token for it.
  void AllowWithoutToken(const std::string& path) { open_paths_.insert(path); }

  // One request, on the caller's thread. It stops waiting for the client once `stop_fd` is
  // readable.
  void Serve(int connection, Access access, int stop_fd, SSL_CTX* tls = nullptr);

  bool has_had_client() const { return has_had_client_; }

 private:
  absl::Status Admit(const httplib::Request& request);

  const HttpLimits limits_;
  const std::optional<Gate> gate_;
  std::set<std::string> open_paths_;
  std::atomic<size_t> answer_bytes_ = 0;
  std::atomic<bool> has_had_client_ = false;
};

void AnswerWithError(const absl::Status& error, httplib::Response& response);

// A route that takes only those parameters, and answers with what `make` gives or with its error.
httplib::Server::Handler Answering(
    std::vector<std::string> parameters,
    std::function<absl::StatusOr<std::string>(const httplib::Request&)> make,
    const char* type = "application/json");

// The parameter "pid".
absl::StatusOr<pid_t> PidOf(const httplib::Request& request);

}  // namespace mlbpf
