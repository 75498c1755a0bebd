// The running service: a capture of every process, with its history, its log and its socket.
//
// The thread that calls Run owns the session. Clients' threads read the history file and a copy of
// the status, and hand everything else to that thread through the mailbox.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "cli/retry.h"
#include "cli/service_config.h"
#include "cli/supervisor.h"
#include "front/served_driver.h"
#include "server/api.h"
#include "server/news.h"
#include "server/service_history.h"
#include "session/watch.h"

namespace mlbpf {

class Service final : private ServedDriver, private ApiBackend {
 public:
  static absl::StatusOr<std::unique_ptr<Service>> Start(ServiceCommandLine command_line,
                                                        ServiceConfig config);
  ~Service() override;

  // Until it is stopped. The result is the final snapshot.
  Snapshot Run();
  // Whether every output holds the latest snapshot.
  bool HasSaved() const { return published_.history_error.empty() && !lines_.failed(); }
  // Of the files that it writes.
  const Audience& audience() const { return audience_; }

 private:
  Service(ServiceCommandLine command_line, ServiceConfig config, OwnProcess self);

  // These are in service_setup.cc.
  absl::Status OpenFiles();
  void StartAnswering();
  void StartListener();
  void LetGroupRead(gid_t group);

  absl::Status StartCapture();

  // Driver, around the one that picks the processes.
  bool Advance() override;
  void Tend() override;
  absl::Duration Patience() const override;
  void Reload() override;
  void Stopping() override;

  // ApiBackend, on clients' threads.
  ServiceStatus Status() override;
  absl::StatusOr<int64_t> TakeSnapshot(const std::string& name) override;
  absl::Status Add(pid_t pid) override;
  absl::Status Remove(pid_t pid) override;
  absl::Status Quit() override { return AskToQuit(); }

  // Numbers it, and logs what is new in it, whether or not it could be saved.
  absl::Status Save(Snapshot& snapshot, bool final);
  absl::StatusOr<int64_t> Record(Snapshot snapshot);
  // Runs a change of the watch on the session's thread, and logs it.
  absl::Status Steer(const std::function<absl::Status()>& change, const std::string& news);
  void PublishWatch();
  template <typename Change>
  void Publish(Change change) {
    const std::lock_guard lock(published_mutex_);
    change(published_);
  }

  const ServiceCommandLine command_line_;
  const ServiceConfig config_;  // As it was at the start.
  Schedule schedule_;
  const OwnProcess self_;
  Supervisor supervisor_;
  News news_;
  // Given up last, so that the next service finds the history free.
  std::unique_ptr<ControlSocket> socket_;
  std::unique_ptr<TcpListener> listener_;  // Null without --listen.
  std::optional<ServiceHistory> history_;
  JsonLines lines_;
  Audience audience_ = {.is_service = true};
  std::optional<Retry<gid_t>> late_group_;
  std::optional<Retry<std::unique_ptr<TcpListener>>> late_listener_;
  std::unique_ptr<Session> session_;
  std::unique_ptr<Watch> watch_;
  bool over_bound_ = false;

  std::mutex published_mutex_;
  ServiceStatus published_;  // Only the session's thread writes it, so that one reads it freely.
};

}  // namespace mlbpf
