// The running service: a runner that monitors every process, with a history, a log and a socket.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>

#include "app/runner.h"
#include "app/snapshot_sink.h"
#include "base/private_file.h"
#include "base/status.h"
#include "collector/own_process.h"
#include "collector/system_monitor.h"
#include "http/server.h"
#include "outputs/json_lines.h"
#include "service/control_socket.h"
#include "service/retry.h"
#include "service/service_config.h"
#include "service/service_history.h"
#include "service/service_log.h"
#include "service/status_publisher.h"
#include "service/systemd_notifier.h"

namespace mlbpf {

class Service {
 public:
  static absl::StatusOr<std::unique_ptr<Service>> Start(ServiceCommandLine command_line,
                                                        ServiceConfig config);
  ~Service();

  // Runs until it is stopped. The result is the final snapshot.
  Delivery Run();
  // Tells whether every output holds the latest snapshot.
  bool HasSaved() const { return status_.Read().history_error.empty() && !lines_.failed(); }
  // Says who may read the files that it writes.
  const FileAccess& file_access() const { return file_access_; }

 private:
  Service(ServiceCommandLine command_line, ServiceConfig config, OwnProcess self);

  // These are in service_setup.cc.
  absl::Status OpenFiles();
  absl::Status StartAnswering();
  absl::Status StartListener();
  void LetGroupRead(gid_t group);

  absl::Status StartMonitoring();
  absl::Status StartProbing(const CollectorOptions& options);
  absl::Status StartWalking(CollectorOptions options, const absl::Status& why);
  void PublishMonitorStatus();
  void Reload();

  const ServiceCommandLine command_line_;
  const ServiceConfig config_;  // It is as it was at the start.
  Schedule schedule_;
  SystemdNotifier systemd_;
  ServiceLog log_{systemd_};
  StatusPublisher status_;
  // This is given up last, so that the next service finds the history free.
  std::unique_ptr<ControlSocket> socket_;
  std::unique_ptr<HttpServer> listener_;  // It is null without --listen.
  std::optional<ServiceHistory> history_;
  JsonLines lines_{/*has_every_snapshot=*/true};
  FileAccess file_access_ = {.is_service = true};
  Runner runner_;
  std::optional<Retry<gid_t>> late_group_;
  std::optional<Retry<std::unique_ptr<HttpServer>>> late_listener_;
  std::unique_ptr<SystemMonitor> monitor_;
};

}  // namespace mlbpf
