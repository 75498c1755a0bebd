#include "service/service.h"

#include <unistd.h>

#include <csignal>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "app/command.h"
#include "app/log.h"
#include "base/units.h"
#include "collector/options.h"
#include "collector/walking_monitor.h"
#include "model/log_entry.h"
#include "model/monitor_status.h"
#include "model/snapshot.h"
#include "outputs/trace_flags.h"
#include "report/service_status.h"
#include "service/recent_snapshots.h"

namespace mlbpf {

absl::StatusOr<std::unique_ptr<Service>> Service::Start(ServiceCommandLine command_line,
                                                        ServiceConfig config) {
  std::signal(SIGPIPE, SIG_IGN);  // It must outlive whoever reads its log.
  ASSIGN_OR_RETURN(OwnProcess self, OwnProcess::Prepare(/*reloads=*/true));
  std::unique_ptr<Service> service(
      new Service(std::move(command_line), std::move(config), std::move(self)));
  if (const absl::Status opened = service->OpenFiles(); !opened.ok()) {
    const bool needs_root = absl::IsPermissionDenied(opened) && geteuid() != 0;
    return WithHint(opened, needs_root ? "Run it as root." : "");
  }
  if (const absl::Status started = service->StartMonitoring(); !started.ok()) {
    // Where even root may not use BPF, as in a container, the usual hint to use sudo is no help.
    return WithHint(WithContext(started, "the service cannot monitor this machine"),
                    geteuid() == 0 ? "See what it lacks with: mlbpf doctor" : "");
  }
  RETURN_IF_ERROR(service->StartAnswering());
  return service;
}

Service::Service(ServiceCommandLine command_line, ServiceConfig config, OwnProcess self)
    : command_line_(std::move(command_line)),
      config_(std::move(config)),
      schedule_(config_.trace.schedule),
      status_(config_.trace.outputs, *schedule_.interval),
      runner_(std::move(self)) {
  status_.Update([&](ServiceStatus& status) { status.config_path = config_.path; });
  runner_.hooks() = {.on_wake = [this] { systemd_.Alive(); },
                     .longest_sleep = systemd_.period(),
                     .on_update = [this] { PublishMonitorStatus(); },
                     .on_reload = [this] { Reload(); },
                     .on_stop = [this] { systemd_.Stopping(); }};
}

Service::~Service() {
  runner_.RefuseCalls();
  listener_.reset();
  if (socket_ != nullptr) socket_->Stop();
}

absl::Status Service::StartProbing(const CollectorOptions& options) {
  RETURN_IF_ERROR(StartCollector(runner_, options, config_.trace.symbols));
  ASSIGN_OR_RETURN(monitor_, SystemMonitor::Start(runner_.collector(), config_.policy,
                                                  status_.Read().history_path));
  return absl::OkStatus();
}

absl::Status Service::StartWalking(CollectorOptions options, const absl::Status& why) {
  ASSIGN_OR_RETURN(
      RemovedProcesses removed,
      RemovedProcesses::Load(RemovedProcesses::PathBeside(status_.Read().history_path)));
  const auto symbolizer = std::make_shared<ConfinedSymbolizer>(config_.trace.symbols);
  auto monitor = std::make_unique<WalkingMonitor>(
      WalkingMonitor::Setup{std::move(options), config_.policy, std::move(removed), symbolizer,
                            symbolizer, std::string(why.message())});
  runner_.UseWithoutProbes(*monitor);
  monitor_ = std::move(monitor);
  Log(Priority::kWarning,
      {absl::StrCat("The service runs on walks alone, so it finds no lines and no bad frees: ",
                    why.message(), ". See what it lacks with: mlbpf doctor")});
  return absl::OkStatus();
}

absl::Status Service::StartMonitoring() {
  ASSIGN_OR_RETURN(CollectorOptions options, CollectorOptionsOf(config_.trace));
  // A thousand heaps of ended programs, block by block, would be most of the service's memory.
  options.keep_blocks_of_ended = config_.trace.outputs.report.needs_blocks();
  SystemMonitor::Prepare(options);
  options.waiter = {[this] { systemd_.Alive(); }};
  options.on_warning = [](const std::string& message) { Log(Priority::kWarning, {message}); };
  options.on_error = std::bind_front(&ServiceLog::Note, &log_);
  if (const absl::Status probing = StartProbing(options); !probing.ok()) {
    // Whoever asks for these wants what only probes give.
    const bool needs_probes = config_.trace.exact || !options.probes.machine_heaps.empty();
    if (needs_probes || absl::IsInvalidArgument(probing)) return probing;
    RETURN_IF_ERROR(StartWalking(std::move(options), probing));
  }
  ReadRecentSnapshots(status_.Read().history_path, [this](Snapshot earlier) {
    monitor_->Recall(earlier);
    log_.Recall(earlier);
    runner_.maker().RecallTrends(std::move(earlier));
  });
  runner_.AddSink(*history_);
  runner_.AddSink(lines_);
  runner_.AddSink(status_);
  runner_.AddSink(log_);
  PublishMonitorStatus();
  return absl::OkStatus();
}

Delivery Service::Run() {
  Log(Priority::kInfo,
      {absl::StrCat("Watching every process. A snapshot goes to ", status_.Read().history_path,
                    " every ", FormatTimeSpan(*schedule_.interval), ". Clients ask on ",
                    config_.socket, ".")});
  systemd_.Ready();
  // So that @first is the start, and a client need not wait a whole interval for an answer.
  runner_.Deliver(runner_.maker().TakeSnapshot(/*with_blocks=*/false, absl::InfiniteDuration()),
                  SnapshotReason::kScheduled);
  Snapshot snapshot = runner_.Run(*monitor_, schedule_);
  snapshot.name = config_.trace.outputs.label;
  Delivery last = runner_.Deliver(std::move(snapshot), SnapshotReason::kFinal);
  Log(Priority::kInfo, {"Stopped. No probe is left."});
  return last;
}

void Service::PublishMonitorStatus() {
  const MonitorStatus now = monitor_->Status();
  status_.Update([&](ServiceStatus& status) { status.monitor = now; });
}

void Service::Reload() {
  systemd_.Reloading();
  const absl::StatusOr<ServiceConfig> next = LoadServiceConfig(command_line_);
  status_.Update([&](ServiceStatus& status) {
    status.config_error = std::string(next.status().message());
    if (!next.ok()) return;
    status.config_path = next->path;
    status.interval = *next->trace.schedule.interval;
    status.keep = *next->trace.outputs.keep;
  });
  if (!next.ok()) {
    PrintError(WithContext(next.status(), "The reload is refused, and the old config stays"));
    return systemd_.Ready();
  }
  schedule_.interval = next->trace.schedule.interval;
  history_->SetKeep(*next->trace.outputs.keep);
  runner_.maker().SetSuppressions(next->trace.collector.suppressions);
  // Its defaults are not what someone who asks for `exact` means.
  if (!next->trace.exact) monitor_->SetPolicy(next->policy);
  PublishMonitorStatus();
  if (const std::vector<std::string> keys = KeysNeedingRestart(config_, *next); !keys.empty()) {
    Log(Priority::kWarning,
        {"These keys take effect only at a restart: " + absl::StrJoin(keys, ", ")});
  }
  Log(Priority::kNotice,
      {"Reloaded " + (next->path.empty() ? "without a config file" : next->path) + "."});
  systemd_.Ready();
}

}  // namespace mlbpf
