// The Unix socket of one service. Holding it is what makes that service the only one.
//
//   ASSIGN_OR_RETURN(auto socket, ControlSocket::Create(path, readers));  // Clients now wait.
//   RETURN_IF_ERROR(socket->server().Start());
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "base/fd.h"
#include "base/status.h"
#include "http/server.h"
#include "service/access.h"

namespace mlbpf {

class ControlSocket {
 public:
  // Starts no thread. It replaces a socket that a killed service left, and nothing else.
  static absl::StatusOr<std::unique_ptr<ControlSocket>> Create(const std::string& path,
                                                               Readers readers);
  ~ControlSocket();

  HttpServer& server() { return *server_; }
  absl::Status SetReaders(Readers readers);
  // Returns once no request is being answered. The socket stays in place.
  void Stop() { server_.reset(); }

 private:
  ControlSocket(std::string path, Readers readers, Fd lock, Fd listener);

  const std::string path_;
  std::atomic<Readers> readers_;
  const Fd lock_;
  const Fd listener_;
  std::unique_ptr<HttpServer> server_;
};

}  // namespace mlbpf
