#include "cli/service_config.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "cli/capture.h"
#include "server/access.h"

namespace mlbpf {
namespace {

constexpr size_t kEndedProcessesKept = 1000;
constexpr int64_t kDefaultKeep = 256 << 20;

std::set<std::string> ReloadedKeys() { return {"interval", "keep"}; }

}  // namespace

ServiceConfig::ServiceConfig() {
  capture.schedule.interval = absl::Minutes(1);
  capture.recorder.history_path = kDefaultHistory;
  capture.recorder.keep = kDefaultKeep;
  capture.session.max_ended = kEndedProcessesKept;
}

void AddServiceFlags(Flags& flags, ServiceConfig* config) {
  flags.Option("--socket", "PATH", std::string("Where clients ask (") + kDefaultSocket + ")",
               [config](const std::string& path) {
                 config->socket = path;
                 return UnixAddress(path).status();
               });
  flags.Option("--group", "NAME", "The group whose members may read (mlbpf)",
               [config](const std::string& name) {
                 config->group = name;
                 if (name == kDefaultGroup || FindReaders(name)) return absl::OkStatus();
                 return absl::InvalidArgumentError("there is no group '" + name + "'");
               });
  flags.Switch("--syslog", "Log to syslog in place of standard error", &config->syslog);
  AddCaptureFlags(flags, &config->capture);
}

absl::StatusOr<ServiceConfig> LoadServiceConfig(const ServiceCommandLine& command_line) {
  ServiceConfig config;
  OptionTable options;
  AddServiceFlags(options, &config);
  config.path = command_line.config_path;
  // One that exists but cannot be read is an error.
  if (config.path.empty() && (access(kDefaultConfig, F_OK) == 0 || errno != ENOENT)) {
    config.path = kDefaultConfig;
  }

  std::vector<Setting> settings, overridden;
  if (!config.path.empty()) {
    ASSIGN_OR_RETURN(const std::vector<Setting> in_file, ReadConfig(config.path, options));
    for (const Setting& setting : in_file) {
      const bool given = std::ranges::count(command_line.settings, setting.key, &Setting::key) > 0;
      (given ? overridden : settings).push_back(setting);
    }
  }
  // A mistake must not lie in wait for the day on which the command line changes.
  ServiceConfig unused;
  OptionTable unused_options;
  AddServiceFlags(unused_options, &unused);
  RETURN_IF_ERROR(unused_options.Apply(overridden));

  settings.insert(settings.end(), command_line.settings.begin(), command_line.settings.end());
  RETURN_IF_ERROR(options.Apply(settings));
  for (const Setting& setting : settings) {
    // A switch that is off is the same as one that is left out.
    const bool* is_on = options.entries().at(setting.key).is_on;
    if (is_on == nullptr || *is_on) config.values[setting.key].push_back(setting.value);
  }
  absl::Status checked = SessionOptionsOf(config.capture).status();
  checked.Update(CheckRecorderFlags(config.capture.recorder));
  RETURN_IF_ERROR(config.path.empty() ? checked : WithContext(checked, "with " + config.path));
  return config;
}

std::vector<std::string> KeysNeedingRestart(const ServiceConfig& running,
                                            const ServiceConfig& next) {
  std::vector<std::pair<std::string, std::vector<std::string>>> differences;
  std::ranges::set_symmetric_difference(running.values, next.values,
                                        std::back_inserter(differences));
  std::set<std::string> keys;
  for (const auto& [key, values] : differences) keys.insert(key);
  for (const std::string& key : ReloadedKeys()) keys.erase(key);
  return {keys.begin(), keys.end()};
}

}  // namespace mlbpf
