// The routes of docs/api.md. Reading goes to the history file, and never waits for the capture.
//
//   socket->Start(ServeApi(backend));
#pragma once

#include <string>

#include "server/control_socket.h"
#include "server/status.h"

namespace mlbpf {

class HttpServer;

// The service, as its clients' threads see it. Any number of them call it at once.
class ApiBackend {
 public:
  virtual ServiceStatus Status() = 0;
  // Its number. `name` may be empty.
  virtual absl::StatusOr<int64_t> TakeSnapshot(const std::string& name) = 0;
  virtual absl::Status Add(pid_t pid) = 0;
  virtual absl::Status Remove(pid_t pid) = 0;
  virtual absl::Status Quit() = 0;

 protected:
  ~ApiBackend() = default;
};

void AddApiRoutes(HttpServer& server, ApiBackend& backend);

// A server with those routes.
ControlSocket::Serve ServeApi(ApiBackend& backend);

}  // namespace mlbpf
