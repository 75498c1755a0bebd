#include "http/token.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/fd.h"

namespace mlbpf {

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  constexpr size_t kLargestTokenFile = 1024;
  const absl::StatusOr<std::string> file = ReadFile(path, kLargestTokenFile);
  if (!file.ok()) return absl::InvalidArgumentError(file.status().message());
  const std::string token(absl::StripAsciiWhitespace(absl::StripPrefix(*file, "\xef\xbb\xbf")));
  // Release 0.1.0, which may be at the other end, decodes a % in a header.
  const auto fits = [](char character) {
    return absl::ascii_isgraph(character) && character != '%';
  };
  if (!token.empty() && std::ranges::all_of(token, fits)) return token;
  return WithHint(absl::InvalidArgumentError(path + " must hold a token: one word of ASCII, no %"),
                  "Make one with: openssl rand -hex 32");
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

bool IsSameSecret(const std::string& given, const std::string& secret) {
  if (secret.empty() || given.size() != secret.size()) return false;
  volatile int difference = 0;
  for (size_t i = 0; i < secret.size(); ++i) difference = difference | (given[i] ^ secret[i]);
  return difference == 0;
}

absl::Status RefuseToken(const std::string& given) {
  return WithHint(
      absl::UnauthenticatedError(given.empty() ? "a token is needed" : "the token is wrong"),
      "Give the service's token with --token-file FILE, or as: Authorization: Bearer TOKEN");
}

absl::StatusOr<std::string> NewToken() {
  std::string bytes(16, '\0');
  if (getentropy(bytes.data(), bytes.size()) != 0) return ErrnoError("cannot make a token");
  return absl::BytesToHexString(bytes);
}

}  // namespace mlbpf
