#include "collector/pending_processes.h"

#include "probes/shortages.h"

namespace mlbpf {

std::optional<double> PendingProcesses::FirstSeen(pid_t pid) const {
  const auto process = pending_.find(pid);
  return process == pending_.end() ? std::nullopt : std::optional(process->second.first_seen);
}

// Looking once a second costs less than hearing of every fork, and never meets most short
// processes.
void PendingProcesses::Discover(double min_age, const MonitoredProcesses& monitored,
                                absl::FunctionRef<bool(pid_t)> adopt) {
  const double now = MonotonicSeconds();
  for (const pid_t pid : finder_.Next()) {
    if (!monitored.contains(pid)) pending_.try_emplace(pid, PendingProcess{now});
  }
  absl::erase_if(pending_, [&](const auto& entry) {
    return monitored.contains(entry.first) || !ReadCpuTime(entry.first);
  });
  for (auto& [pid, process] : pending_) {
    if (process.is_ignored || now - process.first_seen < min_age) continue;
    // Without descriptors, /proc shows nothing of any process.
    process.is_ignored = !adopt(pid) && CheckSpareDescriptors().ok();
  }
}

}  // namespace mlbpf
