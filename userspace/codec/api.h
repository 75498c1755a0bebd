// What the service and its clients agree on. docs/api.md lists the routes.
#pragma once

#include <map>
#include <string>

#include "absl/time/time.h"

namespace mlbpf {

inline constexpr char kDefaultSocket[] = "/run/mlbpf/mlbpf.sock";
inline constexpr char kDefaultHistory[] = "/var/lib/mlbpf/history.mlbpf";
inline constexpr char kApiRoot[] = "/api/v1/";
inline constexpr char kEventsType[] = "text/event-stream";

// Every answer says in these headers what made it.
inline constexpr char kVersionHeader[] = "Mlbpf-Version";
inline constexpr char kApiVersionHeader[] = "Mlbpf-Api-Version";
inline constexpr char kApiVersion[] = "1";

// A stream is never silent for longer.
inline constexpr absl::Duration kHeartbeatInterval = absl::Seconds(1);

inline std::map<std::string, std::string> VersionHeaders() {
  return {{kVersionHeader, MLBPF_VERSION}, {kApiVersionHeader, kApiVersion}};
}

}  // namespace mlbpf
