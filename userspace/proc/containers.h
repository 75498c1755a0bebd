// Finds a container by a cgroup, and its names in the state files of Docker, containerd, CRI-O and
// Podman. No daemon is asked.
#pragma once

#include <optional>
#include <string>

#include "model/workload.h"

namespace mlbpf {

// Any thread may call it. `proc` is as for a ProcessDir.
std::optional<Container> ContainerOfCgroup(const std::string& cgroup, const std::string& proc);

// The name that a passwd file gives that user id. Empty if it gives none.
std::string UserNameIn(const std::string& passwd, const std::string& uid);

}  // namespace mlbpf
