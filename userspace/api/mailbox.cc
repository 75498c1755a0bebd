#include "api/mailbox.h"

#include <sys/eventfd.h>

namespace mlbpf {

Mailbox::Mailbox() : bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

absl::Status Mailbox::Call(std::function<absl::Status()> job) {
  const absl::Status stopping = absl::UnavailableError("the service is stopping");
  std::future<absl::Status> result;
  {
    const std::lock_guard lock(mutex_);
    if (closed_) return stopping;
    result = letters_.emplace_back(std::move(job)).get_future();
    eventfd_write(bell_.get(), 1);
  }
  try {
    return result.get();
  } catch (const std::future_error&) {  // The letter was thrown away.
    return stopping;
  }
}

std::vector<Mailbox::Letter> Mailbox::Take() {
  const std::lock_guard lock(mutex_);
  if (eventfd_t rings; !letters_.empty()) eventfd_read(bell_.get(), &rings);
  return std::exchange(letters_, {});
}

void Mailbox::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  letters_.clear();
}

}  // namespace mlbpf
