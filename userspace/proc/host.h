// The machine around mlbpf, which may itself be in a container that has the host's pids. The host
// is what pid 1 sees.
#pragma once

#include <cstddef>
#include <string>

#include "base/status.h"
#include "proc/process_dir.h"

namespace mlbpf {

// A file as that process sees it. Anyone may have made it, so only a regular file is opened, and no
// link leads out of the process's root directory.
absl::StatusOr<std::string> ReadFileOf(const ProcessDir& process, const std::string& path,
                                       size_t limit);
// The same for pid 1, or for mlbpf if it may not look there.
absl::StatusOr<std::string> ReadHostFile(const std::string& path,
                                         const std::string& proc = "/proc");

std::string HostName();

// A container's cgroup namespace hides the paths of other cgroups. Call it while there is one
// thread, and not before starting a command, which would inherit the namespace.
void JoinHostCgroups();
// Where the cgroups that /proc names are mounted.
std::string CgroupMount();

}  // namespace mlbpf
