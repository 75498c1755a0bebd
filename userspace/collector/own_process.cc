#include "collector/own_process.h"

#include <sys/signalfd.h>
#include <unistd.h>

namespace mlbpf {

absl::StatusOr<OwnProcess> OwnProcess::Prepare(bool reloads) {
  OwnProcess self;
  sigset_t handled;
  sigemptyset(&handled);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGCHLD}) sigaddset(&handled, signal);
  if (reloads) sigaddset(&handled, SIGHUP);
  sigprocmask(SIG_BLOCK, &handled, &self.mask_);
  // Were it ignored, the kernel would discard the command's exit status.
  self.on_child_ = std::signal(SIGCHLD, SIG_DFL);
  sigaction(SIGPIPE, nullptr, &self.on_broken_pipe_);
  self.signals_.Reset(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!self.signals_.valid()) return ErrnoError("cannot listen for signals");

  getrlimit(RLIMIT_NOFILE, &self.descriptors_);
  const rlimit lifted = {self.descriptors_.rlim_max, self.descriptors_.rlim_max};
  setrlimit(RLIMIT_NOFILE, &lifted);
  return self;
}

std::set<int> OwnProcess::TakeSignals() const {
  std::set<int> signals;
  for (signalfd_siginfo info; read(signals_.get(), &info, sizeof info) == sizeof info;) {
    signals.insert(static_cast<int>(info.ssi_signo));
  }
  return signals;
}

void OwnProcess::RestoreInChild() const {
  setrlimit(RLIMIT_NOFILE, &descriptors_);
  std::signal(SIGCHLD, on_child_);
  sigaction(SIGPIPE, &on_broken_pipe_, nullptr);
  sigprocmask(SIG_SETMASK, &mask_, nullptr);
}

}  // namespace mlbpf
