#include "collector/monitored_process.h"

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <utility>

#include "base/worker_pool.h"
#include "model/footprint.h"
#include "model/snapshot.h"
#include "proc/activity.h"
#include "proc/identity.h"
#include "proc/process_dir.h"

namespace mlbpf {

std::optional<Footprint> ReadSizeIfItRan(MonitoredProcess& monitored, uint64_t cpu_ns, double now) {
  if (cpu_ns == std::exchange(monitored.cpu_ns, cpu_ns)) return std::nullopt;
  monitored.last_ran = now;
  const pid_t pid = monitored.known.key.pid;
  const Footprint size = ReadFootprint(ProcessDir(pid)).value_or(Footprint());
  return size.data_bytes != 0 ? size
                              : ReadFootprint(ProcessDir(OldestLiveThread(pid))).value_or(size);
}

bool StartRefreshing(MonitoredProcess& monitored, WorkerPool& workers, int snapshot) {
  // The kernel swaps and shares the pages of a sleeping process, so its stats do change slowly.
  constexpr int kSnapshotsBetweenIdleStats = 30;
  const pid_t pid = monitored.known.key.pid;
  const uint64_t cpu_ns = ReadCpuTime(pid).value_or(0);
  if (cpu_ns == std::exchange(monitored.stats_cpu_ns, cpu_ns) &&
      (snapshot + pid) % kSnapshotsBetweenIdleStats != 0)
    return false;
  const pid_t thread = OldestLiveThread(pid);
  ReadIdentity(ProcessDir(thread), monitored.known);
  monitored.stats.Update(monitored.known.os);
  monitored.stats.Start(workers, thread);
  return true;
}

void AddKnown(const MonitoredProcess& monitored, double cost, Process& process) {
  process.os = monitored.known.os;
  process.overhead = monitored.known.overhead;
  process.overhead.cost_ns = static_cast<int64_t>(cost * 1e9);
  process.start_ns = monitored.known.start_ns;
  process.workload = monitored.known.workload;
  process.chosen_by = monitored.chosen_by;
}

void KeepRunningPrograms(const MonitoredProcesses& running, Snapshot& earlier) {
  std::erase_if(earlier.processes, [&](const Process& process) {
    const auto now = running.find(process.key.pid);
    return process.ended || now == running.end() ||
           now->second.known.start_ns != process.start_ns || now->second.known.exe != process.exe;
  });
  for (Process& process : earlier.processes) process.key = running.at(process.key.pid).known.key;
}

}  // namespace mlbpf
