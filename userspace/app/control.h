// What clients can ask a running mlbpf or agent to do.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "base/status.h"
#include "http/message.h"
#include "http/server.h"

namespace mlbpf {

// Any number of threads may call it at once.
class Controller {
 public:
  // Gives the new snapshot's number. `name` may be empty.
  virtual absl::StatusOr<int64_t> TakeSnapshot(const std::string& name) = 0;
  virtual absl::Status Add(pid_t pid) = 0;
  virtual absl::Status Remove(pid_t pid) = 0;
  virtual absl::Status Quit() = 0;

 protected:
  ~Controller() = default;
};

// Adds the POST routes of docs/api.md.
void AddControlRoutes(HttpServer& server, Controller& controller);

// Reads the parameter "pid".
absl::StatusOr<pid_t> PidOf(const HttpRequest& request);

}  // namespace mlbpf
