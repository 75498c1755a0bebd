#include <unistd.h>

#include <cstdlib>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "app/command.h"
#include "app/log.h"
#include "app/snapshot_sink.h"
#include "base/exit_status.h"
#include "base/fd.h"
#include "base/printable.h"
#include "base/status.h"
#include "cli/commands.h"
#include "outputs/report_flags.h"
#include "outputs/report_printer.h"
#include "proc/host.h"
#include "service/config_file.h"
#include "service/service.h"
#include "service/service_config.h"
#include "service/systemd_notifier.h"

namespace mlbpf {
namespace {

class AllPidsCommand : public Command {
  void AddFlags(Flags& flags) override {
    flags.Text("--config", "FILE",
               absl::StrCat("Read the other options from this TOML file (", kDefaultConfig, ")"),
               &command_line_.config_path);
    flags.Switch("--check-config", "Only check the config, and list what it sets", &check_config_);
    flags.Switch("--offline", "With --check-config, look up no host and no group", &offline_);
    given_.looks_up_names = false;
    AddServiceFlags(options_, &given_);
    options_.Forward(flags);
  }

  absl::StatusOr<int> Run() override {
    command_line_.settings = options_.given();
    command_line_.looks_up_names = check_config_ && !offline_;
    if (check_config_) return CheckConfig();
    if (offline_) return absl::InvalidArgumentError("--offline needs --check-config");
    const absl::StatusOr<int> status = Serve();
    if (!status.ok()) SystemdNotifier().Describe(Printable(std::string(status.status().message())));
    if (!status.ok() && syslog_) {
      PrintError(status.status());
      SetLogTarget(TargetOfStandardError());  // Someone may be looking at the start too.
    }
    return status;
  }

  absl::StatusOr<int> CheckConfig() const {
    ASSIGN_OR_RETURN(const ServiceConfig config, LoadServiceConfig(command_line_));
    std::string text =
        config.path.empty() ? "There is no config file.\n" : Printable(config.path) + " is good.\n";
    for (const auto& [key, values] : config.values) {
      for (const std::string& value : values)
        absl::StrAppend(&text, "  ", key, ": ", Printable(value), "\n");
    }
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, text));
    return kExitClean;
  }

  absl::StatusOr<int> Serve() {
    const absl::StatusOr<ServiceConfig> loaded = LoadServiceConfig(command_line_);
    syslog_ = loaded.ok() ? loaded->syslog : given_.syslog;
    const LogTarget target = syslog_ ? LogTarget::kSyslog : TargetOfStandardError();
    SetLogTarget(target);
    JoinHostCgroups();
    ASSIGN_OR_RETURN(ServiceConfig config, loaded);
    // debuginfod's client takes its servers from nowhere else.
    setenv("DEBUGINFOD_URLS", config.debuginfod_urls.c_str(), /*replace=*/1);
    config.trace.symbols.asks_debuginfod = HasDebuginfodServers();
    RETURN_IF_ERROR(CheckReportFlags(config.trace.outputs.report, STDOUT_FILENO));
    ASSIGN_OR_RETURN(const std::unique_ptr<Service> service, Service::Start(command_line_, config));
    const Delivery last = service->Run();
    ReportFlags report = config.trace.outputs.report;
    report.file_access = service->file_access();
    const std::string history = last.saved.ok() ? config.trace.outputs.history_path : "";
    // A daemon has logged its findings, and its supervisor would take them for its failure.
    const bool daemon =
        target != LogTarget::kStandardError && config.trace.outputs.report.json_path.empty();
    const absl::StatusOr<int> status =
        daemon ? kExitClean
               : PrintFinalReport(*last.snapshot, report, history,
                                  config.trace.generate_suppressions, STDOUT_FILENO);
    if (status.value_or(kExitFailure) == kExitClean && !service->HasSaved()) return kExitFailure;
    return status;
  }

  ServiceCommandLine command_line_;
  bool check_config_ = false;
  bool offline_ = false;
  bool syslog_ = false;
  ServiceConfig given_;  // By the command line alone.
  OptionTable options_;
};

}  // namespace

std::unique_ptr<Command> MakeAllPidsCommand() { return std::make_unique<AllPidsCommand>(); }

}  // namespace mlbpf
