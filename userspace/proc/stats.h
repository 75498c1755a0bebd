// Reads what the kernel says about a process, its cgroup and the machine.
#pragma once

#include <string>

#include "model/stats.h"
#include "proc/process_dir.h"

namespace mlbpf {

// Works for any process of the caller's own user. Fails for one that has no memory: a kernel
// thread, or a thread that has exited.
absl::StatusOr<ProcessStats> ReadProcessStats(const ProcessDir& process);

// The process's memory cgroup, of version 1 or 2. `root` is where cgroups are mounted.
absl::StatusOr<std::string> ReadCgroupPath(const ProcessDir& process);
absl::StatusOr<CgroupStats> ReadCgroupStats(const std::string& path,
                                            const std::string& root = "/sys/fs/cgroup");

// Leaves out the slab caches where the caller may not read them.
absl::StatusOr<Machine> ReadMachine(const std::string& root = "/proc");

}  // namespace mlbpf
