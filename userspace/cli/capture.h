// What run, attach and --all-pids do alike: set up a session, run it, and print its reports.
#pragma once

#include <memory>

#include "cli/capture_flags.h"

namespace mlbpf {

class Capture {
 public:
  // Reports go to `text_fd`, and everything else to standard error.
  static absl::StatusOr<std::unique_ptr<Capture>> Start(CaptureFlags flags, int text_fd);

  const OwnProcess& self() const { return self_; }
  Session& session() { return *session_; }

  // Until the capture ends. The result is the final snapshot.
  Snapshot Run(Driver& driver);
  // Prints it, and gives the exit status.
  absl::StatusOr<int> Report(const Snapshot& snapshot);

 private:
  Capture(CaptureFlags flags, int text_fd, OwnProcess self)
      : flags_(std::move(flags)), text_fd_(text_fd), self_(std::move(self)) {}

  void OnSnapshot(Snapshot snapshot);

  const CaptureFlags flags_;
  const int text_fd_;
  const OwnProcess self_;
  std::unique_ptr<Session> session_;
};

}  // namespace mlbpf
