// Reads a process's stats on another thread. The kernel walks all its mappings and pages for
// them, which can take seconds.
#pragma once

#include "base/waiter.h"
#include "proc/stats.h"

namespace mlbpf {

class BackgroundStats {
 public:
  // Does nothing while an earlier reading is under way.
  void Start(WorkerPool& workers, pid_t thread) {
    if (reading_.valid() && !IsReady(reading_)) return;
    started_ = Uptime();
    reading_ = workers.Submit([thread] { return ReadProcessStats(ProcessDir(thread)); });
  }

  // Leaves `stats` as they are unless a reading has ended within `timeout` of its start.
  void Update(ProcessStats& stats, absl::Duration timeout = {}, const Waiter& waiter = {}) {
    if (reading_.valid() && waiter.Await(reading_, started_ + timeout)) {
      stats = reading_.get().value_or(stats);
    }
  }

 private:
  std::future<absl::StatusOr<ProcessStats>> reading_;
  absl::Duration started_;
};

}  // namespace mlbpf
