#include "http/errors.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/json_text.h"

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

}  // namespace mlbpf
