#include "http/address.h"

#include <event2/util.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cstdint>
#include <cstring>
#include <regex>

#include "absl/strings/str_cat.h"
#include "base/name_services.h"

namespace mlbpf {
namespace {

constexpr char kAwaitsNetworkKey[] = "mlbpf/awaits-network";

absl::Status AwaitingNetwork(absl::Status error) {
  error.SetPayload(kAwaitsNetworkKey, {});
  return error;
}

}  // namespace

absl::StatusOr<sockaddr_un> UnixAddress(const std::string& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.empty()) return absl::InvalidArgumentError("the path is empty");
  if (path.size() >= sizeof address.sun_path) {
    return absl::InvalidArgumentError(absl::StrCat(
        "a socket's path has at most ", sizeof address.sun_path - 1, " bytes, unlike ", path));
  }
  path.copy(address.sun_path, path.size());
  return address;
}

std::string HostAndPort::ToString() const {
  return absl::StrCat(host.find(':') == host.npos ? host : "[" + host + "]", ":", port);
}

absl::StatusOr<HostAndPort> ParseHostAndPort(const std::string& text,
                                             std::optional<int> default_port) {
  static const std::regex kForm(R"((?:\[([\w:.%]+)\]|([\w.-]+))(?::(\d{1,5}))?)");
  constexpr size_t kLongest = 260;
  if (std::smatch parts; text.size() <= kLongest && std::regex_match(text, parts, kForm)) {
    const int port = parts[3].matched ? std::stoi(parts[3]) : default_port.value_or(-1);
    if (port >= 0 && port <= UINT16_MAX) return HostAndPort{parts.str(1) + parts.str(2), port};
  }
  return absl::InvalidArgumentError("'" + text +
                                    "' is not HOST:PORT, as in 127.0.0.1:7464 or [::]:7464");
}

HostAndPort SocketAddress::Numeric() const {
  char host[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "0";
  getnameinfo(get(), size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  return {host, std::stoi(port)};
}

bool SocketAddress::IsLoopback() const {
  const std::string host = Numeric().host;
  return host.starts_with("127.") || host == "::1";
}

absl::StatusOr<std::vector<SocketAddress>> ResolveHost(const HostAndPort& place,
                                                       bool looks_up_names) {
  const evutil_addrinfo hints = {
      .ai_flags = EVUTIL_AI_NUMERICSERV | (looks_up_names ? 0 : EVUTIL_AI_NUMERICHOST),
      .ai_socktype = SOCK_STREAM};
  evutil_addrinfo* found = nullptr;
  if (const int error = evutil_getaddrinfo(place.host.c_str(), absl::StrCat(place.port).c_str(),
                                           &hints, &found)) {
    const std::string known = looks_up_names ? AskGetent("ahosts", place.host) : "";
    if (!known.empty())
      return ResolveHost({known.substr(0, known.find(' ')), place.port}, /*looks_up_names=*/false);
    return AwaitingNetwork(absl::InvalidArgumentError("cannot find " + place.host + ": " +
                                                      evutil_gai_strerror(error)));
  }
  std::vector<SocketAddress> addresses;
  for (const evutil_addrinfo* one = found; one != nullptr; one = one->ai_next) {
    addresses.push_back({.size = one->ai_addrlen});
    std::memcpy(&addresses.back().storage, one->ai_addr, one->ai_addrlen);
  }
  evutil_freeaddrinfo(found);
  return addresses;
}

absl::StatusOr<Fd> ListenOnTcp(SocketAddress& address, const std::string& name) {
  Fd listener(socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int fd = listener.get();
  const int on = 1;
  if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
      bind(fd, address.get(), address.size) == 0 && listen(fd, SOMAXCONN) == 0 &&
      getsockname(fd, address.get(), &address.size) == 0) {
    return listener;
  }
  const int error = errno;
  const absl::Status status = ErrnoError("cannot listen on " + name, error);
  return error == EADDRNOTAVAIL ? AwaitingNetwork(status) : status;
}

bool AwaitsNetwork(const absl::Status& error) {
  return error.GetPayload(kAwaitsNetworkKey).has_value();
}

}  // namespace mlbpf
