// What a trace changes about mlbpf's own process, and how a command that it starts gets the
// original settings back.
#pragma once

#include <sys/resource.h>

#include <csignal>
#include <set>

#include "base/fd.h"

namespace mlbpf {

class OwnProcess {
 public:
  // Turns SIGINT, SIGTERM, SIGUSR1 and SIGCHLD into reads, and lifts the limit on descriptors.
  // With `reloads`, SIGHUP too. Call it before the first thread is started.
  static absl::StatusOr<OwnProcess> Prepare(bool reloads = false);

  // Readable while signals are waiting.
  int signal_fd() const { return signals_.get(); }
  std::set<int> TakeSignals() const;

  // Safe between fork and exec.
  void RestoreInChild() const;

 private:
  OwnProcess() = default;

  Fd signals_;
  sigset_t mask_{};
  sighandler_t on_child_ = SIG_DFL;
  struct sigaction on_broken_pipe_ {};  // A server ignores it.
  rlimit descriptors_{};
};

}  // namespace mlbpf
