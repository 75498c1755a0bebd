#include "cli/service.h"

#include <malloc.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "cli/capture.h"
#include "cli/source.h"
#include "front/log.h"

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
  if (const absl::Status started = service->StartCapture(); !started.ok()) {
    // Where even root may not use BPF, as in a container, the usual hint to use sudo is no help.
    return WithHint(WithContext(started, "the service cannot watch this machine"),
                    geteuid() == 0 ? "See what it lacks with: mlbpf doctor" : "");
  }
  service->StartAnswering();
  return service;
}

Service::Service(ServiceCommandLine command_line, ServiceConfig config, OwnProcess self)
    : command_line_(std::move(command_line)),
      config_(std::move(config)),
      schedule_(config_.capture.schedule),
      self_(std::move(self)),
      published_{.version = MLBPF_VERSION,
                 .pid = getpid(),
                 .started = absl::Now(),
                 .config_path = config_.path,
                 .interval = *schedule_.interval,
                 .history_path = std::filesystem::absolute(config_.capture.recorder.history_path),
                 .keep = *config_.capture.recorder.keep} {}

Service::~Service() {
  TurnClientsAway();
  listener_.reset();
  if (socket_ != nullptr) socket_->Stop();
}

absl::Status Service::StartCapture() {
  ASSIGN_OR_RETURN(SessionOptions options, SessionOptionsOf(config_.capture));
  // A thousand heaps of ended programs, block by block, would be most of the service's memory.
  options.keep_blocks_of_ended = config_.capture.recorder.report.needs_blocks();
  options.is_service = true;
  options.waiter = {[this] { supervisor_.Alive(); }};
  options.on_warning = [](const std::string& message) { Log(Priority::kWarning, {message}); };
  options.on_finding = [this](const Process& process, const Finding& error) {
    if (const std::optional<NewsItem> item = news_.Of(process, error)) Log(*item);
  };
  ASSIGN_OR_RETURN(session_, StartSession(std::move(options), config_.capture.symbols));
  ASSIGN_OR_RETURN(watch_, Watch::Start(*session_, config_.policy, published_.history_path));
  Wrap(*session_, *watch_);
  PublishWatch();
  return absl::OkStatus();
}

Snapshot Service::Run() {
  Log(Priority::kInfo,
      {absl::StrCat("Watching every process. A snapshot goes to ", published_.history_path,
                    " every ", FormatTimeSpan(published_.interval), ". Clients ask on ",
                    config_.socket, ".")});
  supervisor_.Ready();
  // So that @first is the start, and a client need not wait a whole interval for an answer.
  Record(session_->TakeSnapshot()).IgnoreError();
  Snapshot last = RunCapture(self_, *session_, *this, schedule_, [this](Snapshot snapshot) {
    Record(std::move(snapshot)).IgnoreError();
  });
  last.name = config_.capture.recorder.label;
  Save(last, /*final=*/true).IgnoreError();
  Log(Priority::kInfo, {"Stopped. No probe is left."});
  return last;
}

bool Service::Advance() {
  supervisor_.Alive();
  return ServedDriver::Advance();
}

void Service::Tend() {
  watch_->Tend();
  PublishWatch();
}

void Service::PublishWatch() {
  const WatchStatus now = watch_->Status();
  Publish([&](ServiceStatus& status) { status.watch = now; });
}

absl::Duration Service::Patience() const {
  return std::min(watch_->Patience(), supervisor_.period());
}

void Service::Reload() {
  supervisor_.Reloading();
  const absl::StatusOr<ServiceConfig> next = LoadServiceConfig(command_line_);
  Publish([&](ServiceStatus& status) {
    status.config_error = std::string(next.status().message());
    if (!next.ok()) return;
    status.config_path = next->path;
    status.interval = *next->capture.schedule.interval;
    status.keep = *next->capture.recorder.keep;
  });
  if (!next.ok()) {
    PrintError(WithContext(next.status(), "The reload is refused, and the old config stays"));
    return supervisor_.Ready();
  }
  schedule_.interval = published_.interval;
  history_->SetKeep(published_.keep);
  session_->SetSuppressions(next->capture.session.suppressions);
  // Its defaults are not what someone who asks for `exact` means.
  if (!next->capture.exact) watch_->SetPolicy(next->policy);
  PublishWatch();
  if (const std::vector<std::string> keys = KeysNeedingRestart(config_, *next); !keys.empty()) {
    Log(Priority::kWarning,
        {"These keys take effect only at a restart: " + absl::StrJoin(keys, ", ")});
  }
  Log(Priority::kNotice,
      {"Reloaded " + (next->path.empty() ? "without a config file" : next->path) + "."});
  supervisor_.Ready();
}

void Service::Stopping() {
  supervisor_.Stopping();
  ServedDriver::Stopping();
}

absl::Status Service::Save(Snapshot& snapshot, bool final) {
  const absl::StatusOr<HistoryWriter::Stored> stored = history_->Append(snapshot, final);
  snapshot.number = stored.ok() ? stored->number : 0;
  const absl::Status outcome = WithContext(stored.status(), "a snapshot was not saved");
  // A full disk is told once, since the log may well be on it too.
  if (!outcome.ok() && outcome.message() != published_.history_error) PrintError(outcome);
  Publish([&](ServiceStatus& status) { status.history_error = std::string(outcome.message()); });
  if (stored.ok()) NoteLimits(*stored, over_bound_);
  lines_.Write(snapshot);

  for (const NewsItem& item : news_.In(snapshot)) Log(item);
  const NewsItem change = ShortDiff(published_.latest.get(), snapshot);
  Log(change);
  supervisor_.Describe(change.text.substr(0, change.text.find('\n')));
  return outcome;
}

absl::StatusOr<int64_t> Service::Record(Snapshot snapshot) {
  const absl::Status saved = Save(snapshot, /*final=*/false);
  for (Process& process : snapshot.processes) {
    process.blocks.reset();
    process.freed_blocks = {};
  }
  const auto latest = std::make_shared<const Snapshot>(std::move(snapshot));
  Publish([&](ServiceStatus& status) { status.latest = latest; });
  malloc_trim(0);  // A scan or a client may have needed much memory for a moment.
  RETURN_IF_ERROR(saved);
  return latest->number;
}

ServiceStatus Service::Status() {
  const std::lock_guard lock(published_mutex_);
  return published_;
}

absl::StatusOr<int64_t> Service::TakeSnapshot(const std::string& name) {
  int64_t number = 0;
  RETURN_IF_ERROR(OnCaptureThread([&]() -> absl::Status {
    if (!name.empty()) RETURN_IF_ERROR(history_->CheckName(name));
    Snapshot snapshot = session_->TakeSnapshot(/*with_blocks=*/!name.empty());
    snapshot.name = name;
    ASSIGN_OR_RETURN(number, Record(std::move(snapshot)));
    return absl::OkStatus();
  }));
  return number;
}

absl::Status Service::Steer(const std::function<absl::Status()>& change, const std::string& news) {
  return OnCaptureThread([&] {
    RETURN_IF_ERROR(change());
    Log(Priority::kNotice, {news});
    PublishWatch();
    return absl::OkStatus();
  });
}

absl::Status Service::Add(pid_t pid) {
  return Steer([&] { return watch_->Add(pid); },
               absl::StrCat("As asked, pid ", pid, " is traced all the time."));
}

absl::Status Service::Remove(pid_t pid) {
  return Steer([&] { return watch_->Remove(pid); },
               absl::StrCat("As asked, pid ", pid, " is not probed."));
}

}  // namespace mlbpf
