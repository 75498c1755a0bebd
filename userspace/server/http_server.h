// Answers HTTP on connections that something else has accepted, within limits on time and size.
// cpp-httplib's own sockets are not used: they have no limit on a whole request, and they refuse
// descriptors above 1,023, of which a service that watches every process has many.
#pragma once

#include <httplib.h>

#include "absl/time/time.h"
#include "server/access.h"

namespace mlbpf {

struct HttpLimits {
  absl::Duration to_ask = absl::Seconds(5);
  absl::Duration to_take_answer = absl::Seconds(60);
  size_t request_bytes = 16 << 10;
};

// Routes are added as to any httplib::Server. GET needs Access::kRead, and the rest kSteer.
class HttpServer : public httplib::Server {
 public:
  explicit HttpServer(HttpLimits limits = {});

  // One request, on the caller's thread. It stops waiting for the client once `stop_fd` is
  // readable.
  void Serve(int connection, Access access, int stop_fd);

 private:
  const HttpLimits limits_;
};

void AnswerWithError(const absl::Status& error, httplib::Response& response);

}  // namespace mlbpf
