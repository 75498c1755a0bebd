// What the service and its clients agree on. docs/service.md lists the routes.
#pragma once

#include <sys/un.h>

#include <string>

#include "base/status.h"

namespace mlbpf {

inline constexpr char kDefaultSocket[] = "/run/mlbpf/mlbpf.sock";
inline constexpr char kDefaultHistory[] = "/var/lib/mlbpf/history.mlbpf";
inline constexpr char kApiRoot[] = "/api/v1/";
inline constexpr char kJsonType[] = "application/json";

// An error travels as an HTTP status and {"error": ..., "hint": ...}.
int HttpStatusOf(const absl::Status& error);
std::string ErrorBody(const absl::Status& error);
absl::Status ErrorFromAnswer(int http_status, const std::string& body);

// Refuses a path that is too long for one.
absl::StatusOr<sockaddr_un> UnixAddress(const std::string& path);

}  // namespace mlbpf
