// Holds the status and the latest snapshot, where clients' threads can read them without waiting
// for the collector.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "app/snapshot_sink.h"
#include "model/monitor_status.h"
#include "model/snapshot.h"
#include "outputs/output_flags.h"
#include "report/service_status.h"

namespace mlbpf {

// Any thread may call it.
using StatusReader = std::function<ServiceStatus()>;

class StatusPublisher : public SnapshotSink {
 public:
  StatusPublisher(const OutputFlags& outputs, absl::Duration interval)
      : status_{.version = MLBPF_VERSION,
                .pid = getpid(),
                .started = absl::Now(),
                .interval = interval,
                .history_path = std::filesystem::absolute(outputs.history_path),
                .keep = outputs.keep.value_or(0)} {}

  ServiceStatus Read() const {
    const std::lock_guard lock(mutex_);
    return status_;
  }
  StatusReader reader() const {
    return [this] { return Read(); };
  }

  void Update(absl::FunctionRef<void(ServiceStatus&)> change) {
    const std::lock_guard lock(mutex_);
    change(status_);
  }
  // From now on the counts of processes come from the snapshots, as there is no monitor.
  void CountProcesses() { counts_processes_ = status_.monitor.exact = true; }

  void Take(Delivery& delivery) override {
    std::shared_ptr<const Snapshot> latest = delivery.Share();
    const std::lock_guard lock(mutex_);
    status_.latest.swap(latest);
    status_.history_error = std::string(delivery.saved.message());
    if (!counts_processes_) return;
    MonitorStatus& counts = status_.monitor = {.exact = true};
    for (const Process& process : status_.latest->processes) {
      if (!process.ended)
        ++(process.coverage == Coverage::kCounters ? counts.counters : counts.traced);
    }
  }

 private:
  bool counts_processes_ = false;
  mutable std::mutex mutex_;
  ServiceStatus status_;
};

}  // namespace mlbpf
