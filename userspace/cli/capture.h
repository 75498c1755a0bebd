// What run and attach do alike: set up a session, run it, and print its reports.
#pragma once

#include <memory>

#include "cli/capture_flags.h"
#include "cli/capture_server.h"

namespace mlbpf {

// Refuses flags that do not go together.
absl::StatusOr<SessionOptions> SessionOptionsOf(const CaptureFlags& flags);

class Capture {
 public:
  // Reports go to `text_fd`, and everything else to standard error.
  static absl::StatusOr<std::unique_ptr<Capture>> Start(CaptureFlags flags, int text_fd);

  const OwnProcess& self() const { return self_; }
  Session& session() { return *session_; }

  // Only with --listen.
  absl::Status AwaitClient() const { return server_->AwaitClient(self_); }
  // Until the capture ends. The result is the final snapshot.
  Snapshot Run(Driver& driver);
  // Prints it, and gives the exit status.
  absl::StatusOr<int> Report(Snapshot snapshot);

 private:
  Capture(CaptureFlags flags, Recorder recorder, OwnProcess self)
      : flags_(std::move(flags)), recorder_(std::move(recorder)), self_(std::move(self)) {}

  const CaptureFlags flags_;
  Recorder recorder_;
  const OwnProcess self_;
  std::unique_ptr<Session> session_;
  std::unique_ptr<CaptureServer> server_;  // Null without --listen.
};

}  // namespace mlbpf
