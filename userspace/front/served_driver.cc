#include "front/served_driver.h"

namespace mlbpf {

void ServedDriver::Wrap(Session& session, Driver& inner) {
  served_ = &session;
  inner_ = &inner;
}

bool ServedDriver::Advance() {
  std::vector<Mailbox::Letter> letters = mailbox_.Take();
  // A client expects all that happened before it asked to be known.
  if (!letters.empty()) served_->HandleEvents();
  const bool busy = inner_->Advance();
  for (Mailbox::Letter& letter : letters) letter();
  return busy || !letters.empty();
}

void ServedDriver::Stopping() {
  TurnClientsAway();
  inner_->Stopping();
}

absl::Status ServedDriver::AskToQuit() {
  return OnCaptureThread([this] {
    quit_ = true;
    return absl::OkStatus();
  });
}

}  // namespace mlbpf
