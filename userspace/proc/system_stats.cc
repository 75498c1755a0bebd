#include "proc/system_stats.h"

#include <map>
#include <string>

#include "base/status.h"
#include "model/stats.h"
#include "proc/host.h"
#include "proc/process_dir.h"
#include "proc/stats.h"

namespace mlbpf {

void AddSystemStats(Snapshot& snapshot) {
  snapshot.host = HostName();
  const std::string mount = CgroupMount();
  std::map<std::string, absl::StatusOr<CgroupStats>> cgroups;
  for (Process& process : snapshot.processes) {
    // The pid of a process that has ended may be another's by now.
    if (process.ended) continue;
    const absl::StatusOr<std::string> path = ReadCgroupPath(ProcessDir(process.key.pid));
    if (!path.ok()) continue;
    const auto [cgroup, first] = cgroups.try_emplace(*path);
    if (first) cgroup->second = ReadCgroupStats(*path, mount);
    if (!cgroup->second.ok()) continue;
    if (first) snapshot.cgroups.push_back({*path, *cgroup->second});
    process.cgroup = *path;
  }
  snapshot.machine = ReadMachine().value_or(Machine());
}

}  // namespace mlbpf
