// The addresses of Unix and TCP sockets.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/status.h"

namespace mlbpf {

// Refuses a path that is too long for one.
absl::StatusOr<sockaddr_un> UnixAddress(const std::string& path);

struct HostAndPort {
  std::string host;  // Without brackets.
  int port = 0;

  std::string ToString() const;
};

// "db1:7464" or "[::1]:7464".
absl::StatusOr<HostAndPort> ParseHostAndPort(const std::string& text,
                                             std::optional<int> default_port = {});

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  // It must be an address of IPv4 or IPv6.
  HostAndPort Numeric() const;
  bool IsLoopback() const;
};

// The result is never empty. Without `looks_up_names` the host must be given in numbers.
absl::StatusOr<std::vector<SocketAddress>> ResolveHost(const HostAndPort& place,
                                                       bool looks_up_names);

// The socket does not block. `address` gets the port that was chosen.
absl::StatusOr<Fd> ListenOnTcp(SocketAddress& address, const std::string& name);

// Tells whether the error is a host name that does not resolve, or an address that this machine
// lacks. Both are usual early in a boot.
bool AwaitsNetwork(const absl::Status& error);

}  // namespace mlbpf
