// Reads a process's figures on another thread. The kernel walks all its mappings and pages for
// them, which can take seconds.
#pragma once

#include "proc/figures.h"
#include "session/waiter.h"

namespace mlbpf {

class BackgroundFigures {
 public:
  // Does nothing while an earlier reading is under way.
  void Start(WorkerPool& workers, pid_t thread) {
    if (reading_.valid() && !IsReady(reading_)) return;
    started_ = Uptime();
    reading_ = workers.Submit([thread] { return ReadProcessFigures(ProcessDir(thread)); });
  }

  // Leaves `figures` as they are unless a reading has ended within `timeout` of its start.
  void Update(ProcessFigures& figures, absl::Duration timeout = {}, const Waiter& waiter = {}) {
    if (reading_.valid() && waiter.Await(reading_, started_ + timeout)) {
      figures = reading_.get().value_or(figures);
    }
  }

 private:
  std::future<absl::StatusOr<ProcessFigures>> reading_;
  absl::Duration started_;
};

}  // namespace mlbpf
