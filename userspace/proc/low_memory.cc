#include "proc/low_memory.h"

#include <algorithm>
#include <set>

#include "proc/counters.h"
#include "proc/host.h"
#include "proc/stats.h"

namespace mlbpf {

bool LowMemoryAlarm::HasHalved(const std::string& place, double left) {
  constexpr double kLow = 0.2;
  constexpr double kNothing = 0.01;
  if (left > 1.5 * kLow) left_at_snapshot_.erase(place);
  if (left >= kLow) return false;
  left = std::max(left, kNothing);
  const auto [rung, is_first] = left_at_snapshot_.try_emplace(place, left);
  if (!is_first && left > rung->second / 2) return false;
  rung->second = left;
  return true;
}

bool LowMemoryAlarm::ShouldSnapshot(const std::vector<pid_t>& growing) {
  if (growing.empty()) return false;
  Counters machine = ReadCounters("/proc/meminfo").value_or(Counters());
  bool count = HasHalved("", (machine["MemAvailable"] + machine["SwapFree"] + 1.0) /
                                 (machine["MemTotal"] + machine["SwapTotal"] + 1.0));
  std::set<std::string> cgroups;
  for (const pid_t pid : growing) {
    const absl::StatusOr<std::string> path = ReadCgroupPath(ProcessDir(pid));
    if (!path.ok() || !cgroups.insert(*path).second) continue;
    const CgroupStats cgroup = ReadCgroupStats(*path, CgroupMount()).value_or(CgroupStats());
    if (cgroup.limit_bytes > 0)
      count |= HasHalved(*path, 1.0 * cgroup.available_bytes / cgroup.limit_bytes);
  }
  return count;
}

}  // namespace mlbpf
