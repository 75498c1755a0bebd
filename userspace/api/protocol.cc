#include "api/protocol.h"

#include <sys/socket.h>

#include <algorithm>
#include <regex>

#include "absl/strings/str_cat.h"
#include "api/json_text.h"

namespace mlbpf {
namespace {

struct ErrorCode {
  absl::StatusCode code;
  int http_status;
};

constexpr ErrorCode kErrorCodes[] = {
    {absl::StatusCode::kInvalidArgument, 400}, {absl::StatusCode::kPermissionDenied, 403},
    {absl::StatusCode::kNotFound, 404},        {absl::StatusCode::kFailedPrecondition, 409},
    {absl::StatusCode::kUnavailable, 503},     {absl::StatusCode::kUnauthenticated, 401},
};

}  // namespace

int HttpStatusOf(const absl::Status& error) {
  const auto* known = std::ranges::find(kErrorCodes, error.code(), &ErrorCode::code);
  return known == std::end(kErrorCodes) ? 500 : known->http_status;
}

std::string ErrorBody(const absl::Status& error) {
  return JsonText({{"error", std::string(error.message())}, {"hint", TextOrNull(HintOf(error))}});
}

absl::Status ErrorFromAnswer(int http_status, const std::string& body) {
  const auto* known = std::ranges::find(kErrorCodes, http_status, &ErrorCode::http_status);
  const auto code = known == std::end(kErrorCodes) ? absl::StatusCode::kInternal : known->code;
  const auto words = ReadAnswer(body, [](const ApiJson& json) {
    return std::pair(json.at("error").get<std::string>(), TextOrEmpty(json.at("hint")));
  });
  if (!words.ok()) return {code, absl::StrCat("the answer is HTTP status ", http_status)};
  return WithHint({code, words->first}, words->second);
}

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

std::string HostAndPort::Spelling() const {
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

}  // namespace mlbpf
