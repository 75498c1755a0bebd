// What the service and its clients agree on. docs/api.md lists the routes.
#pragma once

#include <sys/un.h>

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/status.h"

namespace mlbpf {

inline constexpr char kDefaultSocket[] = "/run/mlbpf/mlbpf.sock";
inline constexpr char kDefaultHistory[] = "/var/lib/mlbpf/history.mlbpf";
inline constexpr char kApiRoot[] = "/api/v1/";
inline constexpr char kJsonType[] = "application/json";
inline constexpr char kEventsType[] = "text/event-stream";

// Every answer says in these headers what made it.
inline constexpr char kVersionHeader[] = "Mlbpf-Version";
inline constexpr char kApiVersionHeader[] = "Mlbpf-Api-Version";
inline constexpr char kApiVersion[] = "1";

// A stream is never silent for longer.
inline constexpr absl::Duration kSignOfLifeEvery = absl::Seconds(1);

// An error travels as an HTTP status and {"error": ..., "hint": ...}.
int HttpStatusOf(const absl::Status& error);
std::string ErrorBody(const absl::Status& error);
absl::Status ErrorFromAnswer(int http_status, const std::string& body);

// Refuses a path that is too long for one.
absl::StatusOr<sockaddr_un> UnixAddress(const std::string& path);

struct HostAndPort {
  std::string host;  // Without brackets.
  int port = 0;

  std::string Spelling() const;
};

// "db1:7464" or "[::1]:7464".
absl::StatusOr<HostAndPort> ParseHostAndPort(const std::string& text,
                                             std::optional<int> default_port = {});

}  // namespace mlbpf
