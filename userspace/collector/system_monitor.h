// What the service asks of whatever follows all of the machine's processes for it.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "base/status.h"
#include "collector/collector.h"
#include "collector/driver.h"
#include "collector/monitor_policy.h"
#include "collector/options.h"
#include "model/monitor_status.h"
#include "model/snapshot.h"
#include "proc/selection.h"

namespace mlbpf {

class SystemMonitor : public Driver {
 public:
  // Within the policy's budget, unless the collector probes files for everyone.
  // The processes that were removed are kept in a file named after `output`, unless that is empty.
  static absl::StatusOr<std::unique_ptr<SystemMonitor>> Start(Collector& collector,
                                                              MonitorPolicy policy,
                                                              const std::string& output);
  // The same for these processes and their descendants alone. It is done when they have ended.
  static absl::StatusOr<std::unique_ptr<SystemMonitor>> StartOn(Collector& collector,
                                                                MonitorPolicy policy,
                                                                Selection selection);
  // Sets the options that a collector needs for a budget.
  static void Prepare(CollectorOptions& options);

  virtual void SetPolicy(MonitorPolicy policy) = 0;
  // Pins a process to exact tracing, or leaves it to counters, whatever the rules say.
  virtual absl::Status Add(pid_t pid) = 0;
  virtual absl::Status Remove(pid_t pid) = 0;
  virtual MonitorStatus Status() const = 0;
  // Leaves in a snapshot of an earlier service, on this boot, only the programs that still run,
  // under their present keys. What was known of them is taken up again.
  virtual void Recall(Snapshot& earlier) { earlier.processes.clear(); }

  bool Done() const override { return false; }
};

}  // namespace mlbpf
