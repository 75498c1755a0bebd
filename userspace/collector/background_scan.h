// Runs the HeapReadings of one process on a worker thread, one at a time.
#pragma once

#include <future>
#include <memory>

#include "absl/time/time.h"
#include "base/waiter.h"
#include "base/worker_pool.h"
#include "collector/heap_read_job.h"

namespace mlbpf {

class BackgroundScan {
 public:
  BackgroundScan() = default;
  BackgroundScan(const BackgroundScan&) = delete;
  // Cancels the scan.
  ~BackgroundScan();

  void Start(WorkerPool& workers, std::shared_ptr<HeapReadJob> reading);
  // It has been started, and its reading has not been taken.
  bool is_pending() const { return reading_ != nullptr; }
  bool IsRunning() const { return is_pending() && !IsReady(done_); }
  // Waits until `timeout` after its start, unless the last scan took longer than that.
  void Await(const Waiter& waiter, absl::Duration timeout) const;
  // A scan is late once a snapshot has had to do without it.
  bool is_late() const { return is_late_; }
  void MarkLate() { is_late_ = is_pending(); }
  // It must have ended.
  std::shared_ptr<HeapReadJob> Take();

  absl::Duration started() const { return started_; }
  // This is of the last scan that has ended.
  double CpuSeconds() const {
    return is_pending() && !IsRunning() ? reading_->cpu_seconds : cpu_seconds_;
  }

 private:
  std::shared_ptr<HeapReadJob> reading_;
  std::future<void> done_;
  absl::Duration started_;
  bool is_late_ = false;
  absl::Duration last_elapsed_;
  double cpu_seconds_ = 0;
};

}  // namespace mlbpf
