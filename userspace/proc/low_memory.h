// Says when a snapshot should be taken early, because the kernel may soon kill a process.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

namespace mlbpf {

class LowMemoryAlarm {
 public:
  // Looks at the machine, and at the cgroups of the processes that have just grown. It rings when
  // less than a fifth is left, and again each time that what is left has halved.
  bool ShouldSnapshot(const std::vector<pid_t>& growing);

 private:
  bool HasHalved(const std::string& place, double left);

  std::map<std::string, double>
      left_at_snapshot_;  // The share that was left, by cgroup; "" is the machine.
};

}  // namespace mlbpf
