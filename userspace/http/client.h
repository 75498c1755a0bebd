// Makes one HTTP request, and waits for its answer. It uses libevent's streams, but not its HTTP
// client, which cannot reach a Unix socket before version 2.2.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "base/status.h"
#include "http/address.h"
#include "http/message.h"
#include "http/transport.h"

namespace mlbpf {

struct HttpCall {
  std::string address;                 // For messages.
  std::vector<SocketAddress> sockets;  // They are tried in turn.
  const Transport* transport = nullptr;
  std::string method;
  std::string path;
  HttpParameters parameters;
  std::map<std::string, std::string> headers;
  absl::Duration timeout;  // The server may be silent for this long.
  // If it is set, it is called whenever more of the body has come, and may take that out of the
  // answer. If it gives false, the call ends with success.
  std::function<bool(HttpAnswer&)> on_progress;
};

// The error is kUnavailable if no connection was made, and kAborted if no whole answer came.
absl::StatusOr<HttpAnswer> CallServer(const HttpCall& call);

}  // namespace mlbpf
