// What the service asks of whatever follows all of the machine's processes for it.
#pragma once

#include <sys/types.h>

#include <memory>
#include <string>

#include "base/status.h"
#include "collector/collector.h"
#include "collector/driver.h"
#include "collector/monitor_policy.h"
#include "model/monitor_status.h"

namespace mlbpf {

class SystemMonitor : public Driver {
 public:
  // Within the policy's budget, unless the collector probes files for everyone.
  // The processes that were removed are kept in a file named after `output`, unless that is empty.
  static absl::StatusOr<std::unique_ptr<SystemMonitor>> Start(Collector& collector,
                                                              MonitorPolicy policy,
                                                              const std::string& output);

  virtual void SetPolicy(MonitorPolicy policy) = 0;
  // Pins a process to exact tracing, or leaves it to counters, whatever the rules say.
  virtual absl::Status Add(pid_t pid) = 0;
  virtual absl::Status Remove(pid_t pid) = 0;
  virtual MonitorStatus Status() const = 0;

  bool Done() const override { return false; }
};

}  // namespace mlbpf
