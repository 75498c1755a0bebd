// The service's files, its port and its group. The unit starts before the network and directory
// services do, so the last two may have to wait while the service already watches.
#include "absl/strings/str_cat.h"
#include "cli/service.h"
#include "cli/source.h"
#include "front/log.h"

namespace mlbpf {
namespace {

// Ordinary services wait for ours, and the one that would answer may be among them.
constexpr absl::Duration kWaitForLookUp = absl::Seconds(2);

void LogPostponed(const std::string& what, const absl::Status& why) {
  Log(Priority::kWarning,
      {absl::StrCat(what, " yet: ", why.message(), ". The service goes on, and tries again.")});
}

}  // namespace

absl::Status Service::OpenFiles() {
  RecorderFlags recorder = config_.capture.recorder;
  const ListenOptions& listen = config_.capture.listen;
  late_group_.emplace([name = config_.group] { return FindGroup(name); });
  const absl::StatusOr<gid_t> group = late_group_->First(kWaitForLookUp);
  if (group.ok()) audience_.group = *group;
  ASSIGN_OR_RETURN(socket_, ControlSocket::Claim(config_.socket, audience_.group));
  if (!group.ok() && config_.group != kDefaultGroup)
    LogPostponed("No group can read", group.status());
  if (!listen.address.empty()) {
    late_listener_.emplace([listen] { return TcpListener::Open(listen); });
    absl::StatusOr<std::unique_ptr<TcpListener>> opened = late_listener_->First(kWaitForLookUp);
    if (opened.ok()) {
      listener_ = *std::move(opened);
    } else if (AwaitsNetwork(opened.status()) || absl::IsDeadlineExceeded(opened.status())) {
      LogPostponed("Not listening", opened.status());
    } else {
      return opened.status();
    }
  }
  const auto complain = [](const std::string& message) { Log(Priority::kError, {message}); };
  ASSIGN_OR_RETURN(history_, ServiceHistory::Open({published_.history_path, published_.keep,
                                                   audience_.group, complain}));
  RETURN_IF_ERROR(CheckIsNotHistory(recorder.report.json_path, published_.history_path));
  recorder.report.audience = audience_;
  RETURN_IF_ERROR(lines_.Open(recorder));
  return recorder.label.empty() ? absl::OkStatus() : history_->CheckName(recorder.label);
}

void Service::StartAnswering() {
  socket_->Start(ServeApi(*this));
  if (listener_ != nullptr) StartListener();
  late_group_->Continue([this](const absl::StatusOr<gid_t>& group) {
    if (!group.ok()) return;
    OnCaptureThread([&] {
      LetGroupRead(*group);
      return absl::OkStatus();
    }).IgnoreError();
  });
  if (!late_listener_) return;
  late_listener_->Continue([this](absl::StatusOr<std::unique_ptr<TcpListener>> opened) {
    if (!opened.ok()) return LogPostponed("Not listening", opened.status());
    OnCaptureThread([&] {
      listener_ = *std::move(opened);
      StartListener();
      return absl::OkStatus();
    }).IgnoreError();
  });
}

void Service::StartListener() {
  AddApiRoutes(listener_->server(), *this);
  listener_->Start();
  Log(Priority::kInfo, {"Listening on " + listener_->url()});
}

void Service::LetGroupRead(gid_t group) {
  audience_.group = group;
  absl::Status shared = socket_->SetReaders(group);
  shared.Update(history_->SetReaders(group));
  shared.Update(ShareWithGroup(config_.capture.recorder.lines_path, group));
  if (!shared.ok()) return PrintError(shared);
  Log(Priority::kNotice, {"The group " + config_.group + " can now read."});
}

}  // namespace mlbpf
