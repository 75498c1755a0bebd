#include "service/service_config.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <set>
#include <utility>

#include "app/command.h"
#include "app/policy_flags.h"
#include "base/name_services.h"
#include "base/status.h"
#include "collector/options.h"
#include "http/address.h"
#include "outputs/output_flags.h"
#include "service/access.h"
#include "service/tcp_server.h"

namespace mlbpf {
namespace {

constexpr int64_t kDefaultKeep = 256 << 20;
constexpr size_t kEndedProcessesKept = 1000;
// With --exact they come and go much faster.
constexpr size_t kEndedProcessesKeptIfExact = 4096;

std::set<std::string> PolicyKeys() {
  MonitorPolicy policy;
  OptionTable options;
  AddPolicyFlags(options, &policy);
  std::set<std::string> keys;
  for (const auto& [key, entry] : options.entries()) keys.insert(key);
  return keys;
}

// Sets `exact` against the budget and its rules. The command line wins here too.
absl::Status ResolveExact(std::vector<Setting>& settings) {
  const std::set<std::string> policy_keys = PolicyKeys();
  const auto is_policy = [&](const Setting& one) { return policy_keys.contains(one.key); };
  const auto is_exact = [](const Setting& one) {
    return one.key == "exact" && one.value == "true";
  };
  const auto given = [&](auto is) {
    return std::ranges::any_of(settings,
                               [&](const Setting& one) { return one.origin.empty() && is(one); });
  };
  const bool policy_given = given(is_policy);
  const bool exact_given = given(is_exact);
  std::erase_if(settings, [&](const Setting& one) {
    return !one.origin.empty() &&
           ((exact_given && is_policy(one)) || (policy_given && is_exact(one)));
  });
  const auto limit = std::ranges::find_if(settings, is_policy);
  if (limit == settings.end() || std::ranges::none_of(settings, is_exact)) return absl::OkStatus();
  return absl::InvalidArgumentError(limit->Name() +
                                    ": it does not go with --exact, which traces every process");
}

}  // namespace

ServiceConfig::ServiceConfig() {
  trace.schedule.interval = absl::Minutes(1);
  trace.outputs.history_path = kDefaultHistory;
  trace.outputs.keep = kDefaultKeep;
  trace.symbols.asks_debuginfod = false;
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
                 if (name.empty()) return absl::InvalidArgumentError("it cannot be empty");
                 if (name == kDefaultGroup || !config->looks_up_names) return absl::OkStatus();
                 return FindGroup(name).status();
               });
  flags.Switch("--syslog", "Log to syslog in place of standard error", &config->syslog);
  flags.Text("--debuginfod-urls", "URLS", "Fetch missing debug files from these servers",
             &config->debuginfod_urls);
  AddPolicyFlags(flags, &config->policy);
  AddTraceFlags(flags, &config->trace);
}

absl::StatusOr<ServiceConfig> LoadServiceConfig(const ServiceCommandLine& command_line) {
  ServiceConfig config;
  config.looks_up_names = command_line.looks_up_names;
  OptionTable options;
  AddServiceFlags(options, &config);
  config.path = command_line.config_path;
  // One that exists but cannot be read is an error.
  if (config.path.empty() && (access(kDefaultConfig, F_OK) == 0 || errno != ENOENT)) {
    config.path = kDefaultConfig;
  }

  std::vector<Setting> in_file;
  if (!config.path.empty()) {
    ASSIGN_OR_RETURN(in_file, ReadConfig(config.path, options));
  }
  // A mistake must not lie in wait for the day on which the command line changes.
  ServiceConfig unused;
  unused.looks_up_names = command_line.looks_up_names;
  OptionTable unused_options;
  AddServiceFlags(unused_options, &unused);
  RETURN_IF_ERROR(unused_options.Apply(in_file));

  std::vector<Setting> settings = command_line.settings;
  std::ranges::copy_if(in_file, std::back_inserter(settings), [&](const Setting& setting) {
    return std::ranges::count(command_line.settings, setting.key, &Setting::key) == 0;
  });
  RETURN_IF_ERROR(ResolveExact(settings));
  RETURN_IF_ERROR(options.Apply(settings));
  CollectorOptions& collector = config.trace.collector;
  collector.probes.for_everyone = config.trace.exact;
  collector.max_ended = config.trace.exact ? kEndedProcessesKeptIfExact : kEndedProcessesKept;
  for (const Setting& setting : settings) {
    // A switch that is off is the same as one that is left out.
    const bool* is_on = options.entries().at(setting.key).is_on;
    if (is_on == nullptr || *is_on) config.values[setting.key].push_back(setting.value);
  }
  absl::Status checked = CollectorOptionsOf(config.trace).status();
  checked.Update(CheckOutputFlags(config.trace.outputs));
  checked.Update(CheckListenOptions(config.trace.listen, command_line.looks_up_names));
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
  for (const char* key : {"interval", "keep", "suppressions"}) keys.erase(key);
  if (!running.trace.exact) {
    for (const std::string& key : PolicyKeys()) keys.erase(key);
  }
  return {keys.begin(), keys.end()};
}

}  // namespace mlbpf
