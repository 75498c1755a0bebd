// The service's options: its defaults, under its config file, under its command line.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "codec/api.h"
#include "collector/monitor_policy.h"
#include "outputs/trace_flags.h"
#include "service/config_file.h"

namespace mlbpf {

inline constexpr char kDefaultConfig[] = "/etc/mlbpf/mlbpf.toml";
inline constexpr char kDefaultGroup[] = "mlbpf";

struct ServiceConfig {
  ServiceConfig();

  TraceFlags trace;  // Its interval, history and bound are always set.
  MonitorPolicy policy;
  std::string socket = kDefaultSocket;
  std::string group = kDefaultGroup;
  std::string debuginfod_urls;
  bool syslog = false;
  bool looks_up_names = true;  // As in ServiceCommandLine.

  std::string path;  // Of the file. Empty if there is none.
  // What was set and how it was written, by key, so that two configs can be compared.
  std::map<std::string, std::vector<std::string>> values;
};

void AddServiceFlags(Flags& flags, ServiceConfig* config);

// What stays the same from one reload to the next.
struct ServiceCommandLine {
  std::string config_path;  // Empty for the default, which need not exist.
  std::vector<Setting> settings;
  // Refuses a host or a group that cannot be found now. The service waits for those instead.
  bool looks_up_names = true;
};

absl::StatusOr<ServiceConfig> LoadServiceConfig(const ServiceCommandLine& command_line);

// The keys that differ between the two, and that a running service cannot change.
std::vector<std::string> KeysNeedingRestart(const ServiceConfig& running,
                                            const ServiceConfig& next);

}  // namespace mlbpf
