// The processes that the service does not monitor: those that are too young, kernel threads, and
// mlbpf's own.
#pragma once

#include <sys/types.h>

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "collector/monitored_process.h"
#include "proc/activity.h"

namespace mlbpf {

class PendingProcesses {
 public:
  // Notes a process whose program has just started.
  void Add(pid_t pid) { pending_[pid] = {MonotonicSeconds()}; }
  void Remove(pid_t pid) { pending_.erase(pid); }
  std::optional<double> FirstSeen(pid_t pid) const;

  // Looks for new processes, and offers those that are old enough to `adopt`. One that it refuses
  // is not offered again.
  void Discover(double min_age, const MonitoredProcesses& monitored,
                absl::FunctionRef<bool(pid_t)> adopt);

 private:
  struct PendingProcess {
    double first_seen = 0;
    bool is_ignored = false;
  };

  NewProcessFinder finder_;
  absl::flat_hash_map<pid_t, PendingProcess> pending_;
};

}  // namespace mlbpf
