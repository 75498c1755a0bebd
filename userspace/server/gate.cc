#include "server/gate.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/fd.h"
#include "server/protocol.h"

namespace mlbpf {
namespace {

constexpr size_t kLargestTokenFile = 1024;

bool IsSameSecret(const std::string& given, const std::string& secret) {
  return !secret.empty() && given.size() == secret.size() &&
         CRYPTO_memcmp(given.data(), secret.data(), secret.size()) == 0;
}

// `go tool pprof` can send only a URL's user and password, so a password counts too.
std::string TokenIn(const std::string& authorization) {
  const std::pair<std::string, std::string> words =
      absl::StrSplit(authorization, ' ', absl::SkipEmpty());
  if (absl::EqualsIgnoreCase(words.first, "Bearer")) return words.second;
  std::string login;
  if (!absl::EqualsIgnoreCase(words.first, "Basic") ||
      !absl::Base64Unescape(words.second, &login)) {
    return "";
  }
  return login.substr(login.find(':') + 1);
}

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
  return WithHint(
      absl::UnauthenticatedError(given.empty() ? "a token is needed" : "the token is wrong"),
      "Give the service's token with --token-file FILE, or as: Authorization: Bearer TOKEN");
}

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  const absl::StatusOr<std::string> file = ReadFile(path, kLargestTokenFile);
  if (!file.ok()) return absl::InvalidArgumentError(file.status().message());
  const std::string token(absl::StripAsciiWhitespace(absl::StripPrefix(*file, "\xef\xbb\xbf")));
  // The HTTP library decodes a % in a header.
  const auto fits = [](char letter) { return absl::ascii_isgraph(letter) && letter != '%'; };
  if (!token.empty() && std::ranges::all_of(token, fits)) return token;
  return WithHint(absl::InvalidArgumentError(path + " must hold a token: one word of ASCII, no %"),
                  "Make one with: openssl rand -hex 32");
}

absl::StatusOr<std::string> NewToken() {
  std::string bytes(16, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) return ErrnoError("cannot make a token");
  return absl::BytesToHexString(bytes);
}

}  // namespace mlbpf
