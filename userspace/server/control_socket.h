// The Unix socket of one service. Holding it is what makes that service the only one.
//
//   ASSIGN_OR_RETURN(auto socket, ControlSocket::Claim(path, readers));  // Clients now wait.
//   socket->Start([&](int connection, Access access, int stop_fd) { ... });
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/fd.h"
#include "server/acceptor.h"
#include "server/access.h"

namespace mlbpf {

class ControlSocket {
 public:
  // It must return soon after `stop_fd` becomes readable.
  using Serve = std::function<void(int connection, Access access, int stop_fd)>;

  // Starts no thread. It replaces a socket that a killed service left, and nothing else.
  static absl::StatusOr<std::unique_ptr<ControlSocket>> Claim(const std::string& path,
                                                              Readers readers);
  ~ControlSocket();

  void Start(Serve serve);
  absl::Status SetReaders(Readers readers);
  // Returns once no call of `serve` is left.
  void Stop() { acceptor_.reset(); }

 private:
  ControlSocket(std::string path, Readers readers, Fd lock, Fd listener);

  const std::string path_;
  std::atomic<Readers> readers_;
  const Fd lock_;
  const Fd listener_;
  std::optional<Acceptor> acceptor_;
};

}  // namespace mlbpf
