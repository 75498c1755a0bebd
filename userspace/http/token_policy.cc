#include "http/token_policy.h"

#include <sys/socket.h>

#include "absl/strings/match.h"
#include "http/address.h"
#include "http/token.h"

namespace mlbpf {

std::string TokenPolicy::PartyOf(int connection) const {
  SocketAddress peer;
  return getpeername(connection, peer.get(), &peer.size) == 0 ? peer.Numeric().host : "";
}

absl::Status TokenPolicy::Admit(int, const HttpRequest& request, bool is_public) const {
  RETURN_IF_ERROR(CheckHost(request.headers.Get("Host")));
  if (is_public) return absl::OkStatus();
  RETURN_IF_ERROR(CheckOrigin(request.headers));
  const std::string given = TokenIn(request.headers.Get("Authorization"));
  if (IsSameSecret(given, options_.token)) return absl::OkStatus();
  if (!IsSameSecret(given, options_.read_token)) return RefuseToken(given);
  return request.method == "GET" ? absl::OkStatus()
                                 : absl::PermissionDeniedError("this token may only read");
}

// Refuses what a page of another origin makes a browser send.
absl::Status TokenPolicy::CheckOrigin(const HttpHeaders& headers) const {
  const std::string origin = headers.Get("Origin");
  const std::string site = headers.Get("Sec-Fetch-Site");
  if ((origin.empty() ||
       origin == (options_.uses_tls ? "https://" : "http://") + headers.Get("Host")) &&
      (site.empty() || site == "same-origin" || site == "none")) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError("a page of another origin may not ask");
}

// A page can point a name of its own at this machine, and so seem to be of the same origin.
absl::Status TokenPolicy::CheckHost(const std::string& host) const {
  if (options_.only_host.empty()) return absl::OkStatus();
  const absl::StatusOr<HostAndPort> asked = ParseHostAndPort(host, 80);
  if (asked.ok() && (ResolveHost(*asked, /*looks_up_names=*/false).ok() ||
                     absl::EqualsIgnoreCase(asked->host, options_.only_host) ||
                     absl::EqualsIgnoreCase(asked->host, "localhost"))) {
    return absl::OkStatus();
  }
  return WithHint(absl::PermissionDeniedError("this is not the host '" + host + "'"),
                  "Ask for localhost, or for an address.");
}

}  // namespace mlbpf
