// Unix sockets, for tests that stand in for a client, for systemd or for syslog.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <stdexcept>
#include <string>

#include "base/fd.h"

namespace mlbpf::test {

// `use` is bind or connect.
template <typename Use>
Fd UnixSocketAt(const std::string& path, int type, Use use) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  if (use(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw std::runtime_error(ErrnoError(path).ToString());
  }
  return fd;
}

inline Fd ConnectTo(const std::string& path) { return UnixSocketAt(path, SOCK_STREAM, connect); }

// All that arrives until the other end hangs up.
inline std::string ReadToEnd(const Fd& connection) {
  std::string bytes;
  char buffer[4096];
  for (ssize_t size; (size = recv(connection.get(), buffer, sizeof buffer, 0)) > 0;) {
    bytes.append(buffer, size);
  }
  return bytes;
}

// The whole answer to a request such as "GET /api/v1/status".
inline std::string AskOverHttp(const std::string& path, const std::string& request) {
  const Fd connection = ConnectTo(path);
  const std::string bytes = request + " HTTP/1.1\r\nHost: localhost\r\n\r\n";
  send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return ReadToEnd(connection);
}

// Collects datagrams. The kernel queues only a few, so text() must be called often.
class DatagramInbox {
 public:
  explicit DatagramInbox(const std::string& path) : fd_(UnixSocketAt(path, SOCK_DGRAM, bind)) {}

  // All so far, each followed by a line break.
  const std::string& text() {
    char buffer[1 << 14];
    for (ssize_t size; (size = recv(fd_.get(), buffer, sizeof buffer, MSG_DONTWAIT)) >= 0;) {
      text_.append(buffer, size) += '\n';
    }
    return text_;
  }

 private:
  Fd fd_;
  std::string text_;
};

}  // namespace mlbpf::test
