// The service's files, its port and its group. The unit starts before the network and directory
// services do, so the last two may have to wait while the service already monitors.
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "app/command.h"
#include "app/log.h"
#include "base/name_services.h"
#include "http/address.h"
#include "model/log_entry.h"
#include "outputs/listen_flags.h"
#include "outputs/output_flags.h"
#include "outputs/report_flags.h"
#include "service/access.h"
#include "service/routes.h"
#include "service/service.h"
#include "service/tcp_server.h"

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
  OutputFlags outputs = config_.trace.outputs;
  const std::string history_path = status_.Read().history_path;
  const ListenOptions& listen = config_.trace.listen;
  late_group_.emplace([name = config_.group] { return FindGroup(name); });
  const absl::StatusOr<gid_t> group = late_group_->First(kWaitForLookUp);
  if (group.ok()) file_access_.group = *group;
  ASSIGN_OR_RETURN(socket_, ControlSocket::Create(config_.socket, file_access_.group));
  if (!group.ok() && config_.group != kDefaultGroup)
    LogPostponed("No group can read", group.status());
  if (!listen.address.empty()) {
    late_listener_.emplace([listen] { return OpenTcpServer(listen); });
    absl::StatusOr<std::unique_ptr<HttpServer>> opened = late_listener_->First(kWaitForLookUp);
    if (opened.ok()) {
      listener_ = *std::move(opened);
    } else if (AwaitsNetwork(opened.status()) || absl::IsDeadlineExceeded(opened.status())) {
      LogPostponed("Not listening", opened.status());
    } else {
      return opened.status();
    }
  }
  const auto complain = [](const std::string& message) { Log(Priority::kError, {message}); };
  ASSIGN_OR_RETURN(
      history_, ServiceHistory::Open({history_path, *outputs.keep, file_access_.group, complain}));
  RETURN_IF_ERROR(CheckIsNotHistory(outputs.report.json_path, history_path));
  outputs.report.file_access = file_access_;
  RETURN_IF_ERROR(lines_.Open(outputs));
  return outputs.label.empty() ? absl::OkStatus() : history_->CheckName(outputs.label);
}

absl::Status Service::StartAnswering() {
  AddApiRoutes(socket_->server(), status_.reader(), runner_);
  RETURN_IF_ERROR(socket_->server().Start());
  if (listener_ != nullptr) RETURN_IF_ERROR(StartListener());
  late_group_->Continue([this](const absl::StatusOr<gid_t>& group) {
    if (!group.ok()) return;
    runner_
        .Call([&] {
          LetGroupRead(*group);
          return absl::OkStatus();
        })
        .IgnoreError();
  });
  if (!late_listener_) return absl::OkStatus();
  late_listener_->Continue([this](absl::StatusOr<std::unique_ptr<HttpServer>> opened) {
    if (!opened.ok()) return LogPostponed("Not listening", opened.status());
    runner_
        .Call([&] {
          listener_ = *std::move(opened);
          if (const absl::Status started = StartListener(); !started.ok()) PrintError(started);
          return absl::OkStatus();
        })
        .IgnoreError();
  });
  return absl::OkStatus();
}

absl::Status Service::StartListener() {
  AddApiRoutes(*listener_, status_.reader(), runner_);
  RETURN_IF_ERROR(listener_->Start());
  Log(Priority::kInfo, {"Listening on " + listener_->url()});
  return absl::OkStatus();
}

void Service::LetGroupRead(gid_t group) {
  file_access_.group = group;
  absl::Status shared = socket_->SetReaders(group);
  shared.Update(history_->SetReaders(group));
  shared.Update(ShareWithGroup(config_.trace.outputs.lines_path, group));
  if (!shared.ok()) return PrintError(shared);
  Log(Priority::kNotice, {"The group " + config_.group + " can now read."});
}

}  // namespace mlbpf
