// The service at a glance.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "base/status.h"
#include "model/monitor_status.h"
#include "model/snapshot.h"

namespace mlbpf {

struct ServiceStatus {
  std::string version;
  int32_t pid = 0;
  absl::Time started;
  std::string config_path;   // Empty if it has none.
  std::string config_error;  // Why the last reload was refused, or empty.
  absl::Duration interval;
  MonitorStatus monitor;
  std::string history_path;
  int64_t keep = 0;
  std::string history_error;               // Why the last snapshot was not saved, or empty.
  std::shared_ptr<const Snapshot> latest;  // Null until the first.
};

std::string StatusJson(const ServiceStatus& status);
// From that JSON, which is all that a client has.
absl::StatusOr<std::string> StatusText(const std::string& json);
absl::StatusOr<std::string> AgentStatusText(const std::string& json);

}  // namespace mlbpf
