// Runs another driver, and between its steps the jobs that clients' threads have handed in.
#pragma once

#include "api/mailbox.h"
#include "session/capture_loop.h"

namespace mlbpf {

class ServedDriver : public Driver {
 public:
  bool Advance() override;
  void Tend() override { inner_->Tend(); }
  bool WantsSnapshot() override { return inner_->WantsSnapshot(); }
  absl::Duration Patience() const override { return inner_->Patience(); }
  int wake_fd() const override { return mailbox_.fd(); }
  bool Done() const override { return quit_ || inner_->Done(); }
  void Stopping() override;
  absl::Duration Grace() const override { return inner_->Grace(); }

 protected:
  // Before the capture's loop starts.
  void Wrap(Session& session, Driver& inner);
  // Null until then.
  const Driver* inner() const { return inner_; }

  // On a client's thread. Each waits until the capture's thread has done it.
  absl::Status OnCaptureThread(std::function<absl::Status()> job) {
    return mailbox_.Call(std::move(job));
  }
  absl::Status AskToQuit();
  // Fails those calls from now on. It must come before the clients' threads are joined.
  void TurnClientsAway() { mailbox_.Close(); }

 private:
  Mailbox mailbox_;
  Session* served_ = nullptr;
  Driver* inner_ = nullptr;
  bool quit_ = false;
};

}  // namespace mlbpf
