// Hands tasks from the threads that serve clients to the one thread that may use the collector.
//
//   absl::Status status = queue.Call([&] { return monitor.Add(pid); });  // A client's thread.
//   for (TaskQueue::Task& task : queue.Take()) task();                   // The collector's thread.
#pragma once

#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include "base/fd.h"

namespace mlbpf {

class TaskQueue {
 public:
  using Task = std::packaged_task<absl::Status()>;

  TaskQueue();

  // Waits until the job has run. It fails without running once the queue is closed.
  absl::Status Call(std::function<absl::Status()> job);

  // Readable while tasks are waiting.
  int fd() const { return wake_.get(); }
  // Makes no system call unless there are some.
  std::vector<Task> Take();
  void Close();

 private:
  const Fd wake_;
  std::mutex mutex_;
  std::vector<Task> tasks_;
  bool closed_ = false;
};

}  // namespace mlbpf
