// An error travels as an HTTP status and {"error": ..., "hint": ...}.
#pragma once

#include <string>

#include "base/status.h"

namespace mlbpf {

inline constexpr char kJsonType[] = "application/json";

int HttpStatusOf(const absl::Status& error);
std::string ErrorBody(const absl::Status& error);
absl::Status ErrorFromAnswer(int http_status, const std::string& body);

}  // namespace mlbpf
