#include "session/low_memory.h"

#include <algorithm>
#include <set>

#include "proc/counters.h"
#include "proc/figures.h"

namespace mlbpf {

bool LowMemoryAlarm::Rings(const std::vector<pid_t>& growing) {
  constexpr double kLow = 0.2;
  constexpr size_t kMostLookedAt = 16;
  if (growing.empty()) return false;
  Counters machine = ReadCounters("/proc/meminfo").value_or(Counters());
  double left = (machine["MemAvailable"] + machine["SwapFree"] + 1.0) /
                (machine["MemTotal"] + machine["SwapTotal"] + 1.0);
  std::set<std::string> cgroups;
  for (size_t i = 0; i < std::min(growing.size(), kMostLookedAt); ++i) {
    const absl::StatusOr<std::string> path = ReadCgroupPath(ProcessDir(growing[i]));
    if (!path.ok() || !cgroups.insert(*path).second) continue;
    const CgroupFigures cgroup = ReadCgroupFigures(*path).value_or(CgroupFigures());
    if (cgroup.limit_bytes > 0)
      left = std::min(left, 1.0 * cgroup.available_bytes / cgroup.limit_bytes);
  }
  if (left >= kLow) rung_at_ = std::min(rung_at_ * 1.1, 1.0);
  if (left >= std::min(kLow, rung_at_ / 2)) return false;
  rung_at_ = std::max(left, 1e-6);
  return true;
}

}  // namespace mlbpf
