// The agent's HTTP port, always behind a token.
#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "http/server.h"

namespace mlbpf {

struct AgentPort {
  std::string address;  // A numeric HOST:PORT, or empty for not listening.
  std::string token;
  bool plain_http = false;
  int timeout_seconds = 30;  // With a client that makes no progress.
};

// Starts no thread. Clients wait until the server is started.
absl::StatusOr<std::unique_ptr<HttpServer>> OpenAgentServer(const AgentPort& port);

}  // namespace mlbpf
