#include "service/tcp_server.h"

#include <string>
#include <utility>
#include <vector>

#include "base/fd.h"
#include "codec/api.h"
#include "http/address.h"
#include "http/token_policy.h"
#include "tls/tls.h"

namespace mlbpf {

absl::Status CheckListenOptions(const ListenOptions& options, bool looks_up_host) {
  const bool tls = !options.certificate_path.empty();
  if (!tls && !options.key_path.empty()) {
    return absl::InvalidArgumentError("--tls-key needs --tls-cert");
  }
  if (options.address.empty()) {
    if (!tls && !options.plain_http && options.token.empty() && options.read_token.empty()) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError("tokens, --tls-cert and --plain-http need --listen");
  }
  if (options.token.empty()) {
    return WithHint(absl::InvalidArgumentError("--listen needs a token: add --token-file FILE"),
                    "Make one with: (umask 077; openssl rand -hex 32 > FILE)");
  }
  if (options.token == options.read_token) {
    return absl::InvalidArgumentError("the token of --read-token-file must be another one");
  }
  if (tls && options.plain_http) {
    return absl::InvalidArgumentError("--plain-http does not go with --tls-cert");
  }
  ASSIGN_OR_RETURN(const HostAndPort place, ParseHostAndPort(options.address));
  const absl::StatusOr<std::vector<SocketAddress>> addresses = ResolveHost(place, looks_up_host);
  if (looks_up_host) RETURN_IF_ERROR(addresses.status());
  if (tls) return MakeTlsServer(options.certificate_path, options.key_path).status();
  if (options.plain_http || !addresses.ok() || addresses->front().IsLoopback())
    return absl::OkStatus();
  return WithHint(absl::InvalidArgumentError(
                      options.address + " is not on loopback, so plain HTTP would show the token"),
                  "Add --tls-cert FILE --tls-key FILE, or --plain-http on a network you trust.");
}

absl::StatusOr<std::unique_ptr<HttpServer>> OpenTcpServer(const ListenOptions& options) {
  RETURN_IF_ERROR(CheckListenOptions(options));
  ASSIGN_OR_RETURN(HostAndPort place, ParseHostAndPort(options.address));
  ASSIGN_OR_RETURN(std::vector<SocketAddress> addresses,
                   ResolveHost(place, /*looks_up_names=*/true));
  SocketAddress& address = addresses.front();
  ASSIGN_OR_RETURN(Fd listener, ListenOnTcp(address, options.address));
  place.port = address.Numeric().port;

  const bool tls = !options.certificate_path.empty();
  HttpServer::Options server = {.url = (tls ? "https://" : "http://") + place.ToString(),
                                .headers = VersionHeaders()};
  if (tls) {
    ASSIGN_OR_RETURN(server.transport, MakeTlsServer(options.certificate_path, options.key_path));
  }
  // With TLS a browser checks the host itself. Off loopback, the machine's rightful names are not
  // known.
  const std::string only_host = !tls && address.IsLoopback() ? place.host : "";
  return std::make_unique<HttpServer>(std::move(listener),
                                      std::make_unique<TokenPolicy>(TokenPolicy::Options{
                                          options.token, options.read_token, tls, only_host}),
                                      std::move(server));
}

}  // namespace mlbpf
