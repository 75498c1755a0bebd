#include "base/task_queue.h"

#include <sys/eventfd.h>

namespace mlbpf {

TaskQueue::TaskQueue() : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

absl::Status TaskQueue::Call(std::function<absl::Status()> job) {
  const absl::Status stopping = absl::UnavailableError("the service is stopping");
  std::future<absl::Status> result;
  {
    const std::lock_guard lock(mutex_);
    if (closed_) return stopping;
    result = tasks_.emplace_back(std::move(job)).get_future();
    eventfd_write(wake_.get(), 1);
  }
  try {
    return result.get();
  } catch (const std::future_error&) {  // The task was dropped.
    return stopping;
  }
}

std::vector<TaskQueue::Task> TaskQueue::Take() {
  const std::lock_guard lock(mutex_);
  if (eventfd_t count; !tasks_.empty()) eventfd_read(wake_.get(), &count);
  return std::exchange(tasks_, {});
}

void TaskQueue::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  tasks_.clear();
}

}  // namespace mlbpf
