#include "server/gate.h"

#include <arpa/inet.h>
#include <unistd.h>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "api/protocol.h"
#include "api/token.h"

namespace mlbpf {
namespace {

bool IsNumericAddress(const std::string& host) {
  in6_addr unused;
  return inet_pton(AF_INET, host.c_str(), &unused) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &unused) == 1;
}

}  // namespace

absl::Status Gate::CheckOrigin(const Header& header) const {
  const std::string origin = header("Origin");
  const std::string site = header("Sec-Fetch-Site");
  if ((origin.empty() || origin == (tls ? "https://" : "http://") + header("Host")) &&
      (site.empty() || site == "same-origin" || site == "none")) {
    return absl::OkStatus();
  }
  return absl::PermissionDeniedError("a page of another origin may not ask");
}

// A page can point a name of its own at this machine, and so seem to be of the same origin. With
// TLS the browser notices. Off loopback, the machine's rightful names are not known.
absl::Status Gate::CheckHost(const Header& header) const {
  if (tls || !loopback) return absl::OkStatus();
  const absl::StatusOr<HostAndPort> asked = ParseHostAndPort(header("Host"), 80);
  if (asked.ok() && (IsNumericAddress(asked->host) || absl::EqualsIgnoreCase(asked->host, host) ||
                     absl::EqualsIgnoreCase(asked->host, "localhost"))) {
    return absl::OkStatus();
  }
  return WithHint(absl::PermissionDeniedError("this is not the host '" + header("Host") + "'"),
                  "Ask for localhost, or for an address.");
}

absl::StatusOr<Access> Gate::CheckToken(const Header& header) const {
  const std::string given = TokenIn(header("Authorization"));
  if (IsSameSecret(given, token)) return Access::kSteer;
  if (IsSameSecret(given, read_token)) return Access::kRead;
  return RefuseToken(given);
}

absl::StatusOr<std::string> NewToken() {
  std::string bytes(16, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) return ErrnoError("cannot make a token");
  return absl::BytesToHexString(bytes);
}

}  // namespace mlbpf
