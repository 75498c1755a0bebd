// What `mlbpf web` serves on loopback: the page, and the view's routes behind a fresh token. The
// browser never learns the token of a service that it shows.
#pragma once

#include <memory>
#include <string>
#include <variant>

#include "base/status.h"
#include "http/server.h"
#include "service/service_client.h"

namespace mlbpf {

struct WebServer {
  std::unique_ptr<HttpServer> listener;  // Started.
  std::string link;                      // More of the view's state may follow, after an "&".
};

// For a history's path or a service. Port 0 is any free one. Only a history has its frames named
// anew.
absl::StatusOr<WebServer> ServeWebView(const std::variant<std::string, ServiceClient>& source,
                                       int port, const FrameNamer& namer);

}  // namespace mlbpf
