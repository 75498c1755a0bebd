#include "agent/port.h"

#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "base/fd.h"
#include "codec/api.h"
#include "http/address.h"
#include "http/connection.h"
#include "http/token_policy.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<HttpServer>> OpenAgentServer(const AgentPort& port) {
  if (port.token.empty()) {
    return WithHint(
        absl::InvalidArgumentError("--listen needs a token: add --token-file FILE"),
        "Make one with: (umask 077; head -c 16 /dev/urandom | md5sum | head -c 32 > FILE)");
  }
  ASSIGN_OR_RETURN(HostAndPort place, ParseHostAndPort(port.address));
  // A static program cannot look names up.
  absl::StatusOr<std::vector<SocketAddress>> addresses =
      ResolveHost(place, /*looks_up_names=*/false);
  if (!addresses.ok())
    return absl::InvalidArgumentError("the agent needs an address in numbers, not " + place.host);
  SocketAddress& address = addresses->front();
  if (!port.plain_http && !address.IsLoopback()) {
    return WithHint(absl::InvalidArgumentError(
                        port.address + " is not on loopback, so plain HTTP would show the token"),
                    "Add --plain-http on a network you trust, or reach loopback through a tunnel.");
  }
  ASSIGN_OR_RETURN(Fd listener, ListenOnTcp(address, port.address));
  place.port = address.Numeric().port;

  // A board may be slow, and so may its link. A long answer is cut off only if it stands still.
  const absl::Duration timeout = absl::Seconds(port.timeout_seconds);
  const HttpLimits limits = {.to_ask = timeout,
                             .to_take_answer = absl::InfiniteDuration(),
                             .to_pause = timeout,
                             .request_bytes = 4096,
                             .to_pause_when_full = timeout};
  return std::make_unique<HttpServer>(
      std::move(listener), std::make_unique<TokenPolicy>(TokenPolicy::Options{port.token}),
      HttpServer::Options{"http://" + place.ToString(), limits, VersionHeaders()});
}

}  // namespace mlbpf
