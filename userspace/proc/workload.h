// Reads a process's unit, user, container and inner pid.
#pragma once

#include <optional>

#include "model/workload.h"
#include "proc/process_dir.h"

namespace mlbpf {

// Where mlbpf sees only the inside of one container, no process has one.
std::optional<Container> ReadContainer(const ProcessDir& process);

// Leaves `workload` as it is if the process has gone.
void ReadWorkload(const ProcessDir& process, Workload& workload);

}  // namespace mlbpf
