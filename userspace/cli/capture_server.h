// What --listen adds to run and attach: the service's routes, for the length of one capture.
//
// Clients read a history, so a capture without -o gets a private one that is deleted at the end.
#pragma once

#include <memory>
#include <mutex>

#include "base/scratch_dir.h"
#include "cli/capture_flags.h"
#include "front/served_driver.h"
#include "server/api.h"

namespace mlbpf {

class CaptureServer final : private ServedDriver, private ApiBackend {
 public:
  // Starts no thread. It gives `flags` a history if they have none.
  static absl::StatusOr<std::unique_ptr<CaptureServer>> Open(CaptureFlags& flags);
  // Gives clients a moment to fetch the final snapshot.
  ~CaptureServer() override;

  void Start(Session& session, Recorder& recorder);
  // Fails if the user stops mlbpf first.
  absl::Status AwaitClient(const OwnProcess& self) const;
  // To run in place of `inner`. It also takes the snapshots that only clients see.
  Driver& Around(Driver& inner);

 private:
  CaptureServer() = default;

  bool Advance() override;

  // ApiBackend, on clients' threads.
  ServiceStatus Status() override;
  absl::StatusOr<int64_t> TakeSnapshot(const std::string& name) override;
  absl::Status Add(pid_t pid) override;
  absl::Status Remove(pid_t pid) override { return Add(pid); }
  absl::Status Quit() override { return AskToQuit(); }

  absl::StatusOr<int64_t> Record(const std::string& name);
  void Publish(Snapshot& snapshot, const absl::Status& saved);

  ScratchDir scratch_;  // Of the private history, or null.
  Session* session_ = nullptr;
  Recorder* recorder_ = nullptr;
  std::optional<double> next_snapshot_;  // In seconds since boot. Absent under --interval.
  std::mutex mutex_;
  ServiceStatus status_;
  std::unique_ptr<TcpListener> listener_;
};

}  // namespace mlbpf
